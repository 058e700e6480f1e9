"""Turns a tape into training data: column roles, labels, leakage detection and splits."""
