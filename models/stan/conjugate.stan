// Normal data under the N-Inv-chi2 prior.
data {
  int<lower=1> N;
  vector[N] y;
  real mu0;
  real<lower=0> kappa0;
  real<lower=0> nu0;
  real<lower=0> sigma0_sq;
}
parameters {
  real mu;
  real<lower=0> sigma2;
}
model {
  sigma2 ~ scaled_inv_chi_square(nu0, sqrt(sigma0_sq));
  mu ~ normal(mu0, sqrt(sigma2 / kappa0));
  y ~ normal(mu, sqrt(sigma2));
}
