"""Runs recorded by other tools, and ours for them."""
