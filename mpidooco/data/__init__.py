"""Users' files and arrays, as streams."""
