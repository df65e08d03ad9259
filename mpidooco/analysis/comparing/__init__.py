"""Many runs: which there are, spreading them over processes, and their tables."""
