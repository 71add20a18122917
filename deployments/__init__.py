"""The cohorts that prefect.yaml schedules."""
