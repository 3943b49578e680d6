# The manual as a site. `make docs` builds it with Zensical, and fails on a broken link or anchor.
site_name: Lamella
site_description: Small and medium neural networks, trained fast on the CPU you already have
site_dir: build/site
use_directory_urls: false
validation:
  invalid_links: true
  invalid_link_anchors: true
theme:
  font: false
  features: [navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
markdown_extensions:
  - attr_list
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - tools.reference
nav:
  - Start:
      - Home: index.md
      - tutorial.md
      - install.md
      - datasets.md
      - errors.md
  - Guides:
      - tables.md
      - text.md
      - images.md
      - pretrained.md
      - video.md
      - forecasting.md
      - sequence-data.md
      - anomalies.md
      - word-vectors.md
      - networks.md
      - training.md
      - scikit-learn.md
      - coming-from-dl4j.md
  - Judge and improve a model:
      - report.md
      - board.md
      - evaluation.md
      - decisions.md
      - intervals.md
      - defaults.md
      - tuning.md
      - scaling.md
  - Use a model:
      - explain.md
      - serve.md
      - drift.md
      - retraining.md
      - onnx.md
      - keras.md
  - Reference:
      - reference/index.md
      - reference/commands.md
      - reference/workflows.md
      - reference/network.md
      - reference/data.md
      - reference/layers.md
      - reference/training.md
      - reference/evaluation.md
      - reference/vectors.md
      - reference/sklearn.md
      - reference/ops.md
  - Rules and formats:
      - reading-tables.md
      - reading-files.md
      - methods.md
      - spec-file.md
      - model-file.md
      - dl4j-files.md
      - limits.md
  - About:
      - performance.md
      - benchmarks.md
      - architecture.md
