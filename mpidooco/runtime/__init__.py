"""The round loop, launching, checkpoints and the run folder."""
