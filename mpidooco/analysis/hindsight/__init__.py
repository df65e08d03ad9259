"""The global loss, and its minima over intervals of rounds. ``solver`` chooses among the methods."""
