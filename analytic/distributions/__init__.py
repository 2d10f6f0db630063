"""One-dimensional distributions, and their normal scores."""
