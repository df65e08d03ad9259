"""Graphs, mixing matrices, gossip schedules and the exchange between neighbours."""
