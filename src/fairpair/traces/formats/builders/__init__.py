"""Build spans for the formats that log messages or function calls, and have no conventions."""
