"""Explanation methods, and their comparison by cost, agreement and stability."""
