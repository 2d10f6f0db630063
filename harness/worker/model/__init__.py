"""Build a PyMC or Bambi model, and evaluate it."""
