data {
  int G, K;
  array[G, K] int counts;
}
parameters {
  simplex[K] overall;
  real<lower=0> concentration;
  array[G] simplex[K] shares;
}
model {
  overall ~ dirichlet(rep_vector(2, K));
  concentration ~ gamma(3, 0.2);
  for (g in 1:G) {
    shares[g] ~ dirichlet(concentration * overall);
    counts[g] ~ multinomial(shares[g]);
  }
}
