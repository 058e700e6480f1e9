"""Adapters for scikit-learn and MLflow."""
