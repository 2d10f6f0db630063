// Normal data with a Gamma prior on the precision. The second argument of Stan's gamma is the rate.
data {
  int<lower=1> N;
  vector[N] y;
  real mu0;
  real<lower=0> kappa0;
  real<lower=0> shape;
  real<lower=0> rate;
}
parameters {
  real mu;
  real<lower=0> precision;
}
model {
  precision ~ gamma(shape, rate);
  mu ~ normal(mu0, inv_sqrt(kappa0 * precision));
  y ~ normal(mu, inv_sqrt(precision));
}
