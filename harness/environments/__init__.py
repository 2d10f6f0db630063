"""Create, cache and select the Python environments in which workers run."""
