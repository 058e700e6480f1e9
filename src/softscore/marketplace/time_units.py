"""Lengths of time in seconds, the unit of every stored timestamp."""

SECONDS_PER_MINUTE = 60
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
