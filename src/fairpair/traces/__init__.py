"""Runs that other tools recorded, as our events; and our runs, as traces for other tools."""
