site_name: HistoLens
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start: index.md
  - install.md
  - Guides:
      - guide/view.md
      - guide/separate.md
      - guide/normalize.md
      - guide/detect.md
      - guide/annotate.md
      - guide/readers.md
      - guide/study.md
      - guide/cells.md
      - guide/exchange.md
      - guide/hand_over.md
      - guide/slides.md
      - guide/batch.md
  - Methods:
      - methods/tissue.md
      - methods/stains.md
      - methods/attention.md
      - methods/detector.md
      - methods/cells.md
  - Reference:
      - commands.md
      - api.md
  - File formats:
      - formats/images.md
      - formats/profile.md
      - formats/detector.md
      - formats/project.md
      - formats/annotations.md
      - formats/cells.md
      - formats/tiles.md
      - formats/batch.md
  - Benchmarks:
      - benchmarks/stain_accuracy.md
      - benchmarks/normalization.md
      - benchmarks/tissue.md
      - benchmarks/stain_speed.md
      - benchmarks/roi_accuracy.md
      - benchmarks/roi_classes.md
      - benchmarks/roi_speed.md
      - benchmarks/cells.md
      - benchmarks/window.md
      - benchmarks/slides.md
      - benchmarks/reduced.md
      - benchmarks/project.md
      - benchmarks/exchange.md
      - benchmarks/batch.md
  - architecture.md
  - changelog.md
