"""The import path that models registered in MLflow store as their loader."""
