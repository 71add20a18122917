"""The gate's Great Expectations suites, as JSON files."""
