"""From rows' cells to a model's features and targets: what a set-up pass sees, chooses and saves."""
