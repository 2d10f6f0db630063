"""Derive the posterior of a user's own PyMC model from its log density, without MCMC. See docs/own-model.md."""
