"""Compare what a user's script, notebook or tests compute in two environments."""
