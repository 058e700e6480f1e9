"""HTTP infrastructure that the scoring service and the marketplace share."""
