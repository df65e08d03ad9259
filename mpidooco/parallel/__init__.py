"""The ranks of a job: MPI, its launcher, and what the ranks agree on."""
