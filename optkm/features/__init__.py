"""Explicit features: the data as a design matrix, the quadratic lift, and the functions that are linear in either."""
