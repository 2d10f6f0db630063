data {
  int N;
  array[N] real x;
  array[N] int y;
}
parameters {
  real<lower=0> length_scale, amplitude;
  vector[N] z;
}
transformed parameters {
  vector[N] f = cholesky_decompose(add_diag(gp_exp_quad_cov(x, amplitude, length_scale), 1e-4)) * z;
}
model {
  length_scale ~ gamma(8, 6);
  amplitude ~ normal(0, 2);
  z ~ std_normal();
  y ~ poisson_log(f);
}
