"""The decision log: each decision with its inputs, its model, its reviews and its outcome."""
