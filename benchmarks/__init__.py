"""Measurements of the harness. Every model in them is scripted."""
