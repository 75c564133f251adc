# The manual as a site, which `make docs` builds. It needs no network and no server.
site_name: jaxwh
site_description: Fast reinforcement learning in JAX

nav:
  - Home: index.md
  - Getting started:
      - start-benchmarking.md
      - start-research.md
      - start-robot.md
      - Overview and limits: repository/README.md
  - How-to guides:
      - Training and experiments:
          - training.md
          - studies.md
          - safe-rl.md
          - reproducibility.md
          - scaling.md
          - suites.md
          - host-envs.md
      - Your own code:
          - your-own-env.md
          - extending.md
          - own-policy.md
          - other-libraries.md
          - repository/examples/index.md
      - Robots and buildings:
          - Your own robot: your-own-robot.md
          - maps.md
          - scoring.md
          - export.md
  - Reference:
      - Environments:
          - The environment API: environments.md
          - warehouse.md
          - camera.md
          - fleet.md
          - robots.md
          - classic.md
      - Algorithms and policies:
          - off-policy.md
          - navigator.md
      - Commands and files:
          - command-line.md
          - settings.md
          - settings-reference.md
          - runs.md
      - Python API:
          - api/environments.md
          - api/wrappers.md
          - api/experiments.md
          - api/algorithms.md
          - api/extending.md
          - api/warehouse.md
          - api/classic.md
          - api/adapters.md
      - The project:
          - repository/CHANGELOG.md
          - repository/CONTRIBUTING.md
  - Explanation:
      - architecture.md
      - one-step.md
      - benchmarks.md

# Any of these warnings fails the build.
strict: true
validation:
  omitted_files: warn # a page that is missing from `nav`
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false # the default fonts come from Google
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light mode}

extra_css: [tooling/style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The same anchors as GitHub gives the plain pages.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

hooks:
  - docs/tooling/offline_search.py
  - docs/tooling/repository_pages.py

plugins:
  - search:
      separator: '[\s\-,:=/.()\[\]"]+' # so that `gae` finds `jaxwh.gae(...)`
  - offline
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false # read the source, and import nothing
            annotations_path: source
            extensions: [dataclasses, docs/tooling/api_classes.py]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              # The spaces describe the arguments of constructors that they inherit from gymnax.
              warn_missing_types: false
              warn_unknown_params: false
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true

watch: [jaxwh, examples, README.md, CHANGELOG.md, CONTRIBUTING.md]
