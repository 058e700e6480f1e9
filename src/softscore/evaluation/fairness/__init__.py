"""Fairness metrics, proxy detection and the search for a less discriminatory alternative."""
