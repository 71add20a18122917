"""Model dialects, read into events."""
