"""Evaluation of a finished model. Each result is a typed report that converts to `metrics.json`."""
