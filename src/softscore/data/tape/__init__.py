"""The meaning of a loan tape: its profile, its schema, and the typed `Loans` that signals read."""
