"""Stan and NumPyro models. Nothing here imports PyMC."""
