"""The cohorts that `prefect.yaml` deploys, and what `fairpair up` starts."""
