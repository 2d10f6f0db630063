"""Run a user's script, notebook or tests, and record its models, draws and numeric results.

The first run is the baseline. In every other run, a sampling call is recorded and then returns the baseline's draws,
so the rest of the program has the same inputs and its results can be compared by value.
"""
