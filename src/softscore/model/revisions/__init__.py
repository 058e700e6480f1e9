"""Changes to a trained model that need no training data: its policy and its PD level."""
