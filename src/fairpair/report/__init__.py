"""A run's results, for the terminal, Markdown and HTML."""
