"""Vietnamese text: canonical spelling, phrase redaction and word segmentation."""
