"""Compare two runs, two sets of draws, or the same fits in two environments."""
