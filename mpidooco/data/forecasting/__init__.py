"""``--ahead``: from a table of sites, times and targets to rows that hold only what was known before."""
