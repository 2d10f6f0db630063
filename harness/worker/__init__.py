"""The code that runs beside PyMC, perhaps in another environment: Python 3.10 and PyMC 5.8 or later.

It may import only what PyMC brings, `models`, and `harness.draws`; `foreign` imports its own libraries in place of
PyMC. It never judges.
"""
