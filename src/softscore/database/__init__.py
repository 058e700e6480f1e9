"""Database access that the decision log and the marketplace share."""
