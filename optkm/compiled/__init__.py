"""What compiled loops are made of: Numba settings, SIMD vectors, their elementary functions, memory and threads."""
