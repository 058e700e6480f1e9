"""Feature extraction from texts, bureau records and graphs, and neural networks."""
