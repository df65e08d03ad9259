"""Encoded rows, dealt to learners and rounds: from parsed files, a mapped ``.npz`` or generators."""
