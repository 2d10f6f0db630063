"""The three models of the notes in NumPyro. `models/stan` has them in Stan."""
