data {
  int N, P, I;
  array[N] int person, item, y;
}
parameters {
  vector[P] ability;
  vector[I] difficulty;
  vector<lower=0>[I] discrimination;
  real mean_difficulty;
  real<lower=0> sd_difficulty;
}
model {
  mean_difficulty ~ normal(0, 2);
  sd_difficulty ~ normal(0, 2);
  ability ~ std_normal();
  difficulty ~ normal(mean_difficulty, sd_difficulty);
  discrimination ~ lognormal(0, 0.5);
  y ~ bernoulli_logit(discrimination[item] .* (ability[person] - difficulty[item]));
}
