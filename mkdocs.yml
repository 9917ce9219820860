site_name: unbend
strict: true
use_directory_urls: false # so that the site opens from a folder
exclude_docs: "*.py"
validation: { anchors: warn, omitted_files: warn }
theme: { name: readthedocs, highlightjs: false } # the highlighter would be fetched from the network
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false }
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tutorials: [tutorial-cells.md, tutorial-texts.md, tutorial-table.md, tutorial-serving.md]
  - Making a map: [command-line.md, from-umap-learn.md, inputs.md, preparation.md, metrics.md, anndata.md]
  - Methods:
      [which-method.md, umap.md, labels-and-density.md, tsne.md, exact-umap.md, eigenmaps.md, sculpting.md, isomap.md]
  - Reading a map: [pictures.md, clusters.md, quality.md]
  - Keeping a map: [new-rows.md, updating.md, aligned.md, compact.md, model-files.md, reproducibility.md]
  - Going further: [scale.md, gpu.md, neighbors.md, stages.md, benchmarks.md, measurements.md, reference.md]
