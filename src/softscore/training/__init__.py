"""The training pipeline: from a tape to a dataset, and from a dataset to a validated model."""
