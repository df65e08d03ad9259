"""Starting, watching and ending processes: local ranks, signals, faults and the doctor."""
