"""Infers a profile from the headers and values of a tape, with evidence for each decision."""
