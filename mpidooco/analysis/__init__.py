"""Regret, bounds and reports, from finished runs."""
