// Normal data under p(mu, sigma2) proportional to 1 / sigma2.
data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> sigma2;
}
model {
  target += -log(sigma2);
  y ~ normal(mu, sqrt(sigma2));
}
