"""Twelve models, each in Stan, PyMC and NumPyro as a user of that library would write it, with simulated data."""
