# Paper 001's main experiment, for GPUs. See docs/papers.md for where it departs from the paper.
name: stylegan-labels
image_size: 512
seeds: 6

datasets:                       # point these at your copies
  internal: {source: data/internal, match_histogram: true}    # with a `label` column
  subtle:   {from: internal, where: {label: subtle}}
  clinicdb: {source: data/CVC-ClinicDB, split: test, match_histogram: true}
  etis:     {source: data/ETIS-LaribPolypDB, split: test, match_histogram: true}

generators:
  gan: {model: stylegan2, train_on: internal}     # the paper used `workers: 4`

synthetic:
  balanced: {generator: gan, annotator: B}

quality: {features: inception-2015, samples: 10000}

task: {model: yolo, network: yolov5m, train_on: internal, epochs: 300, augment: none}

arms:
  A: {}
  B: {augment: classical}
  C: {add: balanced}
  D: {add: balanced, augment: classical, versus: [A, B]}

published:
  - {note: Results, test_set: internal, metric: map50, values: {A: 0.86, B: 0.89, C: 0.92, D: 0.93}}
  - {note: Results, test_set: subtle, metric: recall, values: {A: 0.72, B: 0.76, D: 0.87}}
  - {note: Results, metric: fid, values: {balanced: 21.79}}
  - {note: Results, metric: inception_score, values: {balanced: 4.89}}
  - {note: Pairing not stated, metric: lpips_nearest, values: {balanced: 0.21}}
  - {note: Quoted as context, metric: fid, values: {DCGAN: 62.3, WGAN-GP: 38.7, StyleGAN2: 24.9}}
