# Paper 002's main experiment, for GPUs. See docs/papers.md for where it departs from the paper.
name: stylegan-centroids
image_size: 512

datasets:                       # point these at your copies
  internal: {source: data/internal, split: {folds: 5}, stratify: label}    # with a `label` column
  polyps:   {from: internal, where: {label: [flat, sessile, pedunculated]}}
  sun:      {source: data/SUN, split: test}
  piba:     {source: data/PIBA, split: test}

generators:                     # each fold trains its own, so that no generator sees its test images
  original: &recipe
    {model: stylegan2, train_on: internal, batch: 16, steps: 375000, mapping_layers: 2, r1: null, condition: none,
     oversample: {no polyp: 2, sessile: 2, flat: 11, pedunculated: 21}, fid_features: inception-2015}
  modified:
    <<: *recipe
    condition: centroid
    clusters: {no polyp: 9, sessile: 9, flat: 5, pedunculated: 3}
    loss: hinge
    guidance: 8
    style_split: true

synthetic:                      # the paper's experts chose the images: see `polyplab review`
  original: {generator: original}
  modified: {generator: modified, classes: {flat: 682, sessile: 996, pedunculated: 104}}
  hard:     {generator: modified, classes: [flat, pedunculated]}

quality: {features: inception-2015}

task: {model: yolo, network: yolov5m, train_on: polyps, test_on: [polyps, sun, piba], epochs: 100, augment: classical}

arms:
  real: {}
  original: {add: original, use: only}
  modified: {add: modified, use: only, versus: [real, original]}
  real_and_hard: {add: hard, ratio: 0.45}

published:
  - {note: Results, metric: fid, values: {original: 13.68, modified: 7.54}}
  - {note: Results, test_set: sun, metric: precision, values: {original: 0.762, modified: 0.843}}
  - {note: Results, test_set: sun, metric: recall, values: {original: 0.582, modified: 0.68}}
  - {note: Results, test_set: sun, metric: f1, values: {original: 0.66, modified: 0.75}}
  - {note: Results, test_set: sun, metric: map50, values: {original: 0.64, modified: 0.77}}
  - {note: Results, test_set: piba, metric: map50, values: {original: 0.87, modified: 0.91}}
  - {note: Results, test_set: polyps, metric: f1, values: {original: 0.73, modified: 0.752}}
