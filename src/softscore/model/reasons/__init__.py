"""Adverse-action reasons: which inputs counted against an applicant, and how to state them."""
