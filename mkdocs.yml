site_name: shapeutils
site_description: Sound symbolic shape and dtype inference for ONNX and TensorFlow graphs
site_dir: build/site
theme: readthedocs

hooks: [scripts/mkdocs_hooks.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_[^_]", "!^__(?!init__|version__)"]
            merge_init_into_class: true
            show_if_no_docstring: true # the members of DType
            inherited_members: true
            show_root_heading: true
            show_source: false
            show_bases: false

nav:
  - README.md
  - Guides:
      - guides/converter.md
      - guides/pass.md
      - guides/failing-size.md
      - guides/static-dynamic.md
      - guides/cost.md
      - guides/stand-in.md
      - guides/custom-rule.md
  - Reference:
      - reference.md
      - cli.md
      - inference.md
      - onnx.md
      - fold.md
      - unfreeze.md
      - tensorflow.md
      - operators.md
  - About:
      - promise.md
      - limits.md
      - benchmarks.md
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
