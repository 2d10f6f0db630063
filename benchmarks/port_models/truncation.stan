data {
  int N;
  real threshold;
  array[N] real<lower=threshold> y;
}
parameters {
  real mu;
  real<lower=0, upper=20> sigma;
}
model {
  mu ~ normal(1, 3);
  for (n in 1:N) {
    y[n] ~ normal(mu, sigma) T[threshold, ];
  }
}
