"""Detects texts that copy a training text or stuff keywords, which must earn no benefit."""
