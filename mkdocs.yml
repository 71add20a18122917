# The manual as a site. `make site` builds it into build/site, and `make serve` shows it.
site_name: fairpair
site_description: Does a planner with workers beat one agent, and at what cost?
site_dir: build/site
use_directory_urls: false # So that the pages also open from a folder, with no server.

theme:
  name: material
  font: false # The theme's fonts would come from another host.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

hooks: [scripts/site_sources.py]

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Tutorial:
      - getting-started.md
  - How to connect your stack:
      - your-own-agent.md
      - probe.md
      - services.md
      - function-tools.md
      - frameworks.md
      - providers.md
      - isolation.md
  - How to set the tasks:
      - your-own-world.md
      - conversations.md
      - rubric.md
      - public-benchmarks.md
  - How to use the results:
      - decision.md
      - explain.md
      - replay.md
      - tool-descriptions.md
      - audit.md
      - querying.md
  - How to operate it:
      - runs.md
      - nightly.md
      - prefect-ui.md
      - own-server.md
      - export.md
  - Reference for what you write:
      - glossary.md
      - commands.md
      - cohort.md
      - cases.md
      - worlds.md
      - built-in-agents.md
      - scripted-model.md
      - model-apis.md
      - trace-formats.md
      - public-surface.md
  - Reference for what you get:
      - gate.md
      - report.md
      - roles-and-tax.md
      - cost.md
      - time.md
      - classes.md
      - axes.md
      - statistics.md
      - limits.md
  - About the project:
      - real-model.md
      - performance.md
      - architecture.md
