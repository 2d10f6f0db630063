"""Decide whether draws come from a posterior, with NumPy and scipy.special. docs/method.md explains the method."""
