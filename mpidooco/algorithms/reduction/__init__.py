"""Wan's black-box reduction: Algorithm 1 in algorithm.py, Algorithm 2 in pool.py, and the bases."""
