data {
  int N;
  vector[N] y;
}
parameters {
  real<lower=0, upper=1> weight;
  ordered[2] means;
  vector<lower=0>[2] sds;
}
model {
  weight ~ beta(3, 3);
  means ~ normal(0, 4);
  sds ~ lognormal(0, 0.7);
  for (n in 1:N) {
    target += log_mix(weight, normal_lpdf(y[n] | means[1], sds[1]), normal_lpdf(y[n] | means[2], sds[2]));
  }
}
