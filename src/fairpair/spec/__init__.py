"""What users write: cohorts and cases."""
