"""The components from which the exact answers of the features suite are built."""
