"""Run a built-in sampler or a user's on a model."""
