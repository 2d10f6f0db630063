"""Reference posteriors. This package uses only NumPy and SciPy, and does not depend on PyMC, files or verdicts."""
