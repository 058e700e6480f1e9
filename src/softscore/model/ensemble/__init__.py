"""Stacking: cross-fit the signals, select among them, and combine them into one log-odds."""
