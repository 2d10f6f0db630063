data {
  int N;
  vector[N] x;
  array[N] int<lower=1, upper=4> y;
}
parameters {
  real slope;
  ordered[3] cutpoints;
}
model {
  slope ~ normal(0, 2);
  cutpoints ~ normal([-1, 0, 1], 3);
  y ~ ordered_logistic(slope * x, cutpoints);
}
