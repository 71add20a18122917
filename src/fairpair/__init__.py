"""Gated, paired comparisons of a planner with workers against one agent."""
