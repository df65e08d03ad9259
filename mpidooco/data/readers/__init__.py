"""Files of every format, read into blocks of rows whose cells are all numbers."""
