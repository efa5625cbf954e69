# Paper 003's detection experiment, for GPUs. B is its ablation without text. See docs/papers.md.
name: psdm-detection
seeds: 6

datasets:                       # point these at your copies. The lists name the PraNet split's test images.
  # `metadata` has a `report` column, or a `caption` column that is used as it is. The paper has texts for clinicdb too.
  kvasir:   {source: data/Kvasir-SEG, metadata: data/reports.csv, split: {test: data/kvasir-test.txt}}
  clinicdb: {source: data/CVC-ClinicDB, split: {test: data/clinicdb-test.txt}, allow_overlap: true}
  pooled:   {from: [kvasir, clinicdb]}
  polypgen: {source: data/PolypGen, split: {test: {centre: C6}}}

generators:
  diffusion: {model: psdm, train_on: pooled}

synthetic:
  masks:          {generator: diffusion, masks: pooled}
  masks_and_text: {generator: diffusion, masks: pooled, prompts: [mask, text]}

quality: {reference: pooled}

task: {model: yolo, network: yolov5s, batch: 96, steps: 15000, augment: classical, train_on: polypgen, test_on: polypgen}

arms:
  baseline: {}
  B: {add: masks, use: pretrain, count: 1450}
  M: {add: [masks, masks_and_text], use: pretrain, count: 1450, versus: [baseline, B]}

published:
  - {note: Table 5, test_set: polypgen, metric: f1, values: {baseline: 0.7179, B: 0.717, M: 0.7391}}
  - {note: Table 5, test_set: polypgen, metric: map50, values: {baseline: 0.7334, B: 0.7406, M: 0.7624}}
  - {note: Table 5, test_set: polypgen, metric: map50_95, values: {baseline: 0.5774, B: 0.591, M: 0.6083}}
