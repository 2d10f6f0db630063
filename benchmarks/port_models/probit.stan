data {
  int N;
  vector[N] x;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  real a, b;
  real<lower=0, upper=1> guess;
}
model {
  a ~ normal(0, 3);
  b ~ double_exponential(0, 2);
  guess ~ beta(2, 12);
  y ~ bernoulli(guess + (1 - guess) * Phi(a + b * x));
}
