"""``mpidooco serve``: records in, predictions out, at each site on its own."""
