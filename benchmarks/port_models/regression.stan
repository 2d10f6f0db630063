data {
  int N, K;
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  real intercept;
  vector[K] slopes;
  real<lower=0> sigma;
}
model {
  intercept ~ normal(0, 100);
  slopes ~ student_t(3, 0, 2.5);
  sigma ~ exponential(0.5);
  y ~ normal(intercept + X * slopes, sigma);
}
generated quantities {
  real y_new = normal_rng(intercept, sigma);
}
