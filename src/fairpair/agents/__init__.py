"""The built-in agents, and the runner for anyone else's."""
