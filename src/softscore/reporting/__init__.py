"""Presents typed reports as self-contained HTML pages, plots and sentences."""
