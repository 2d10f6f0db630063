data {
  int T;
  vector[T] y;
}
parameters {
  real level;
  real<lower=-1, upper=1> phi;
  real<lower=0> sigma;
  vector[T] h;
}
model {
  level ~ normal(0, 2);
  sigma ~ inv_gamma(4, 1.5);
  h[1] ~ normal(0, 1);
  h[2:T] ~ normal(phi * h[1:(T - 1)], sigma);
  y ~ normal(0, exp((level + h) / 2));
}
