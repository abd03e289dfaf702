site_name: shapeutils
site_description: Sound symbolic shape and dtype inference for ONNX and TensorFlow graphs
site_dir: build/site
theme: readthedocs

nav:
  - Guides:
      - guides/converter.md
      - guides/pass.md
      - guides/failing-size.md
      - guides/stand-in.md
      - guides/custom-rule.md
  - Reference:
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
