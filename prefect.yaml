# `fairpair up` deploys these on a server of its own. For your server, see docs/own-server.md:
#   prefect work-pool create fairpair --type process && prefect deploy --all
# Paths are relative to the folder that you deploy from. Keys never go here.
name: fairpair

# fairpair is installed on the worker, so no code is pulled. A run only goes to this folder.
build:
  - prefect.deployments.steps.run_shell_script:
      id: here
      script: pwd
      stream_output: false
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ here.stdout }}"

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
    # A lock in the store keeps nights apart. Add no concurrency_limit: its lease does not
    # outlast a restart of the server, and Prefect ends a run that has lost its lease.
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
