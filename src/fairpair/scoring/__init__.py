"""Pure functions of event logs."""
