# Paper 003's classification experiment, for a GPU. The paper gives its results only as figures. See docs/papers.md.
name: psdm-classification
seeds: 6

datasets:                       # point this at your copy: a `label` column, or a folder for each class
  lesions: {source: data/lesions, annotations: none, split: [0.8, 0.1, 0.1], stratify: label}

generators:
  diffusion: {model: psdm}

synthetic:
  by_class: {generator: diffusion, prompts: class}

task: {model: classifier, epochs: 50}

arms:
  baseline: {}
  balanced: {add: by_class, use: balance}
