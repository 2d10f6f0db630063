"""The `Draws` record, and the layouts of its variables. Workers import this package, so it needs only NumPy."""
