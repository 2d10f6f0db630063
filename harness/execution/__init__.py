"""Run samplers. PyMC is imported in worker processes only."""
