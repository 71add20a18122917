"""One case, one mode, one trial."""
