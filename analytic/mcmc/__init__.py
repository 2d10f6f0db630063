"""MCMC on a batched log density, for the models that cannot be integrated. It shares no code with any sampler."""
