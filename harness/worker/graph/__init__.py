"""Analyse PyTensor graphs, and evaluate them at many points without compiling."""
