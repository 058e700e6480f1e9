"""The statistics behind `leakage_detection`: what the outcome reveals about each column."""
