# Paper 002's ablations, for GPUs: 16 generators, compared by quality alone.
name: stylegan-centroids-ablations
image_size: 512

datasets:                       # point this at your copy
  internal: {source: data/internal, stratify: label}    # with a `label` column

generators:
  gan:
    model: stylegan2
    batch: 16
    steps: 375000
    mapping_layers: 2
    r1: null
    oversample: {no polyp: 2, sessile: 2, flat: 11, pedunculated: 21}
    fid_features: inception-2015
    clusters: {no polyp: 9, sessile: 9, flat: 5, pedunculated: 3}
    condition: {grid: [cluster, centroid]}
    loss: {grid: [logistic, hinge]}
    guidance: {grid: [0, 8]}
    style_split: {grid: [false, true]}

synthetic:
  samples: {generator: gan}

quality: {features: inception-2015}

published:
  - note: Results
    metric: fid
    values: {"samples[gan.condition=centroid,gan.loss=hinge,gan.guidance=8,gan.style_split=true]": 7.54}
