"""The posteriors of the built-in models, and those that users assemble from marginals or draws."""
