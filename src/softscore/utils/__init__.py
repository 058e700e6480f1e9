"""Configuration, parallelism, caching and other utilities that hold no credit logic."""
