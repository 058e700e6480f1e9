"""Counter-offers: another amount or term that a declined application would be approved for."""
