site_name: fxsim
use_directory_urls: false  # so that the built site opens from disk

theme:
  name: material
  font: false  # no requests to another host
  features: [content.code.copy, navigation.sections]

validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn
    unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # read the source, and import nothing
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # one entry may describe several
            docstring_section_style: list
            extensions: [scripts/fence_examples.py]
            filters: ["!^_"]
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: README.md
  - tutorial.md
  - concepts.md
  - How to:
      - how-to/load-data.md
      - how-to/fetch-data.md
      - how-to/write-a-signal.md
      - how-to/use-orders.md
      - how-to/add-costs.md
      - how-to/explain-a-result.md
      - how-to/get-a-verdict.md
      - how-to/train.md
      - how-to/go-live.md
      - how-to/signal-to-paper.md
      - how-to/from-backtesting-py.md
      - how-to/from-backtrader.md
      - how-to/from-vectorbt.md
  - Reference:
      - reference/config.md
      - reference/python.md
      - reference/data.md
      - reference/feeds.md
      - reference/plugins.md
      - reference/signals.md
      - reference/orders.md
      - reference/strategies.md
      - reference/simulation.md
      - reference/results.md
      - reference/reports.md
      - reference/validation.md
      - reference/audit.md
      - reference/learning.md
      - reference/paper-trading.md
      - reference/formats.md
      - reference/api.md
  - Measured results:
      - results/benchmarks.md
      - results/verdicts.md
      - results/accuracy.md
      - results/strategies.md
      - results/study.md
  - contributing.md
