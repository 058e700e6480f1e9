"""Drift detection: new applications compared with the training population."""
