"""The HTTP scoring service, which logs every decision before it responds."""
