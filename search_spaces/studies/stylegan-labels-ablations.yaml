# Paper 001's ablations, for GPUs: a generator without classes, and the ratio of synthetic images.
name: stylegan-labels-ablations
image_size: 512
seeds: 6

datasets:                       # point these at your copies
  internal: {source: data/internal, match_histogram: true}    # with a `label` column
  subtle:   {from: internal, where: {label: subtle}}
  clinicdb: {source: data/CVC-ClinicDB, split: test, match_histogram: true}
  etis:     {source: data/ETIS-LaribPolypDB, split: test, match_histogram: true}
  external: {from: [clinicdb, etis]}

generators:
  gan:   {model: stylegan2, train_on: internal}
  plain: {model: stylegan2, train_on: internal, condition: none}

synthetic:
  balanced:      {generator: gan, annotator: B}
  unconditional: {generator: plain, annotator: B}

quality: {features: inception-2015, samples: 10000}

task: {model: yolo, network: yolov5m, train_on: internal, epochs: 300, augment: none}

arms:
  B: {augment: classical}
  D: {add: balanced, augment: classical, ratio: {grid: [0.5, 1, 1.5, 2]}}
  A: {versus: []}
  C: {add: balanced, versus: A}
  unconditional: {add: unconditional, versus: [A, C]}

published:
  - {note: Results, test_set: internal, metric: map50, values: {B: 0.89, "D[ratio=1]": 0.93}}
