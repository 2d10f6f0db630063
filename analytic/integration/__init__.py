"""Numerical integration of densities: quadrature and importance sampling."""
