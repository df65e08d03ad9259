"""What the main algorithms are compared with."""
