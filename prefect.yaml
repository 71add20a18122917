# `fairpair up` deploys these on a server of its own. For your server, see docs/nightly.md:
#   prefect work-pool create fairpair --type process && prefect deploy --all
# Paths are relative to the folder that you deploy from. Keys never go here.
name: fairpair

deployments:
  - name: nightly
    description: Runs the cohort, then compares it with the pinned reference.
    entrypoint: fairpair.flows.nightly.nightly
    parameters:
      cohort: deployments/nightly.toml
      store: runs
    schedules:
      - slug: nightly
        cron: "0 3 * * *"
        timezone: UTC
    # A queue would pay for every missed night, one after another.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: fairpair

  - name: ad-hoc
    description: Runs the cohort once. It leaves the reference and the history alone.
    entrypoint: fairpair.flows.ad_hoc.ad_hoc
    parameters:
      cohort: deployments/ad_hoc.toml
      store: runs
    work_pool:
      name: fairpair

  - name: probe
    description: Checks that every mode's agents get their tools. It costs no tokens.
    entrypoint: fairpair.flows.probe.probe
    parameters:
      cohort: deployments/nightly.toml
    work_pool:
      name: fairpair
