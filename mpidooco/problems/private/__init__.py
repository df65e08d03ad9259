"""Local differential privacy for each row: see docs/privacy.md."""
