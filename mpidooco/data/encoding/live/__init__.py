"""Encoding records one at a time, with no set-up pass: the features grow, and the scales follow the data."""
