site_name: optkm
site_description: Kernel machines declared once, solved fast, and certified.
use_directory_urls: false  # so that the site also opens from a folder
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md, optkm]

theme:
  name: material
  font: false  # The site loads nothing from other hosts.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site/style.css]

markdown_extensions:
  - def_list
  - pymdownx.highlight:
      extend_pygments_lang: [{name: output, lang: text}]
      pygments_lang_class: true
  - pymdownx.superfences
  - toc: {permalink: true}

hooks:
  - docs/site/formulas.py
  - docs/site/outside.py
  - docs/site/reference.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            extensions: [docs/site/reference.py]
            merge_init_into_class: true
            separate_signature: true
            line_length: 88
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Getting started: start.md
  - Coming from scikit-learn or cvxpy: migrating.md
  - Guide:
      - kernels.md
      - solving.md
      - hard-inputs.md
      - estimators.md
      - search.md
      - scale.md
      - gpu.md
      - experiments.md
  - Models:
      - problems.md
      - svm.md
      - mixtures.md
      - fuzzy.md
      - kernel-pca.md
      - minimax.md
      - smooth.md
      - cvxpy.md
  - Extending:
      - new-loss.md
      - new-kernel.md
      - new-problem.md
      - new-solver.md
      - testing.md
  - Evidence:
      - benchmarks.md
      - reproductions.md
  - API reference:  # Each of these pages is made from the module that it names.
      - api/optkm.md
      - api/optkm.kernels.md
      - api/optkm.losses.md
      - api/optkm.problems.md
      - api/optkm.weighting.md
      - api/optkm.solvers.md
      - api/optkm.forms.md
      - api/optkm.estimators.md
      - api/optkm.search.md
      - api/optkm.experiments.md
      - api/optkm.experiments.plots.md
      - api/optkm.testing.md
      - api/optkm.datasets.md
  - Project:
      - architecture.md
      - contributing.md
      - changelog.md
