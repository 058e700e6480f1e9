"""Simulated data for demos and tests. Results on it say nothing about real accuracy."""
