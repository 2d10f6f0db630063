"""PyMC's features, as a user would write them. The numbers come from harness/features/cases.

These run on Python 3.10 and PyMC 5.8. A failure's script is a function's source, so each uses only its arguments,
the imports, and other functions. A function that adds variables to a model may return one named `postprocess`.
A case's function name is its address, and its parameters' names enter its digest: both are stored in runs.
"""
