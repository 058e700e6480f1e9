"""Readers that turn files and data frames into a `RawTable`. They contain no credit logic."""
