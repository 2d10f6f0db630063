"""Decide whether two programs define one posterior: their log densities differ by a constant, on one support.

`links` pairs their variables, and `space` expresses each density in those shared values. `rays` searches for a
difference from the posterior out into its tails, and `causes` explains one. `sampling` serves if there is no mapping.
"""
