# The manual as a site, which `make docs` builds. It needs no network and no server.
site_name: jaxwh
site_description: Fast reinforcement learning in JAX

nav:
  - Home: index.md
  - Getting started:
      - start-benchmarking.md
      - start-research.md
      - start-robot.md
      - A notebook: repository/examples/first_robot.ipynb.md
      - repository/examples/index.md
      - Overview: repository/README.md
  - How-to guides:
      - Experiments:
          - training.md
          - fine-tuning.md
          - reproducibility.md
          - sweeps.md
          - studies.md
          - safe-rl.md
          - scaling.md
      - Your own code:
          - own-network.md
          - your-own-env.md
          - extending.md
          - own-learner.md
          - own-policy.md
      - Other libraries:
          - other-libraries.md
          - host-envs.md
          - suites.md
      - Robots:
          - maps.md
          - your-own-robot.md
          - scoring.md
          - export.md
          - ros2.md
          - fleet-sizing.md
  - Reference:
      - Environments:
          - environments.md
          - warehouse.md
          - camera.md
          - fleet.md
          - orders.md
          - classic.md
          - cartpole.md
          - mountain-car.md
          - pendulum.md
          - acrobot.md
          - taxi.md
          - grids.md
          - bandit.md
          - nonlinear.md
      - Algorithms:
          - ppo.md
          - ppo-lagrangian.md
          - sac.md
          - dqn.md
          - pqn.md
      - Robots:
          - robots.md
          - navigator.md
          - protective-stop.md
      - Commands and files:
          - command-line.md
          - settings.md
          - settings-reference.md
          - runs.md
      - Measurements:
          - results.md
          - benchmarks.md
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
      - speed.md
      - one-step.md
      - limits.md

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
