"""The `loader_module` stored in MLflow models that softscore 0.4 to 0.7.2 registered."""

from softscore.integrations.mlflow import _load_pyfunc

__all__ = ["_load_pyfunc"]
