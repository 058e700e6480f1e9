"""The trained model: its recipe, ensemble, decision policy, reasons and stored form."""
