"""The run folder: its files, its lock, checkpoints and records."""
