"""Text features: preprocessing, redaction, tokenization, n-grams and themes."""
