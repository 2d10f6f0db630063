data {
  int N, G;
  array[N] int group, y;
  vector[N] x;
}
parameters {
  real intercept, slope;
  real<lower=0> tau2, dispersion;
  sum_to_zero_vector[G] effects;
}
transformed parameters {
  real tau = sqrt(tau2);
}
model {
  intercept ~ normal(0, 3);
  slope ~ normal(0, 1);
  tau2 ~ inv_gamma(3, 0.5);
  dispersion ~ gamma(2, 0.1);
  // The effects have G - 1 dimensions, and the first statement normalises them as G.
  effects ~ normal(0, tau);
  target += log(tau);
  y ~ neg_binomial_2_log(intercept + effects[group] + slope * x, dispersion);
}
