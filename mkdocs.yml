# `make docs` builds this site with Zensical, the successor of Material for MkDocs. Open build/site/index.html.
site_name: faceproof
site_description: Find where a face recogniser fails, and make it fail less.
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false  # So the site also works when it is opened from a folder.

theme:
  font: false  # Its fonts would be loaded from Google.
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

nav:
  - Start:
      - Overview: README.md
      - docs/install.md
      - Tutorial: docs/tutorial.md
      - examples/README.md
      - Coming from another library: docs/switching.md
  - Recognise:
      - docs/recognise.md
      - docs/models.md
      - docs/own-model.md
      - docs/thresholds.md
      - docs/gallery.md
      - docs/watch.md
      - docs/group.md
      - docs/video.md
      - docs/serve.md
      - docs/responsible-use.md
  - Diagnose:
      - docs/audit.md
      - docs/gate.md
      - docs/evaluate.md
      - docs/generate.md
      - docs/studies.md
      - docs/cluster.md
  - Harden:
      - docs/robust.md
      - docs/complete.md
      - docs/harden.md
      - docs/train.md
  - Reference:
      - docs/python.md
      - docs/commands.md
      - docs/http.md
      - docs/conditions.md
      - docs/audit-figures.md
      - docs/recipes.md
      - docs/model-cards.md
      - docs/formats.md
      - docs/limits.md
      - docs/glossary.md
  - Evidence:
      - docs/benchmarks.md
      - docs/evidence/accuracy.md
      - docs/evidence/error-rates.md
      - docs/evidence/robustness.md
      - docs/evidence/hardening.md
      - docs/evidence/speed.md
      - docs/evidence/generator.md
      - docs/evidence/papers.md
      - docs/evidence/findings.md
      - docs/evidence/never-run.md
      - docs/datasets.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - docs/architecture.md
      - SECURITY.md
