"""The same models in PyMC, as a PyMC user would write them. Nothing here imports `analytic`.

Each function takes the data and the hyperparameters, as constants or as PyTensor variables.
"""
