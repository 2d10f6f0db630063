"""The results of a run, and the directory that stores them."""
