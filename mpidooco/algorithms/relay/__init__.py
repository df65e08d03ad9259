"""Relayed sums on a spanning tree: the algorithm for wide sparse rows."""
