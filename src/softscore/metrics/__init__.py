"""Statistics on arrays.

Throughout this package, `labels` is 1 for a default and 0 otherwise, and a higher value of
`risk_scores` means a riskier loan. `sample_weight` holds sampling weights, or is None for equal
weights: an estimate is then of the population, and its interval reflects the sampled loans.
"""
