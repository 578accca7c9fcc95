site_name: Ogive
site_description: Statistical modelling of social survey data

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - A first analysis: index.md
  - Data:
      - files.md
      - preparing.md
      - designs.md
      - describing.md
      - missing-data.md
      - large-data.md
  - Models:
      - choosing.md
      - regression.md
      - ordered.md
      - nominal.md
      - counts.md
      - limited.md
      - durations.md
      - choices.md
      - tables-of-counts.md
      - multilevel.md
      - panels.md
      - curves.md
      - trees.md
      - interpreting.md
      - diagnostics.md
  - Results:
      - tables.md
      - writing-up.md
      - sensitivity.md
      - replication.md
  - Reference:
      - from-stata.md
      - from-r.md
      - command-line.md
      - methods.md
      - limits.md
      - grid.md
      - coverage.md
      - speed.md
      - api.md
  - For developers:
      - architecture.md
      - adding-a-model.md

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            # Data and Model take their methods from other modules, which only importing them shows.
            force_inspection: true
            inherited_members: true
            filters: ["!^_"]
            heading_level: 3
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
