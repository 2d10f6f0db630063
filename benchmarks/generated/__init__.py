"""Seeded random PyMC models, and their posteriors computed without PyMC, PyTensor or exactcheck.

`grammar` defines a model and its NumPy log density, `source` renders it as PyMC code, and `generator` draws one from a
seed. `quadrature`, `marginals` and `truth` compute its posterior, and `comparison` scores a reference against that.
"""
