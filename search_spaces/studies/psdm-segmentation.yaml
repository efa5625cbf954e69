# Paper 003's segmentation experiment, for GPUs. S is its ablation without text. See docs/papers.md.
name: psdm-segmentation
seeds: 6

datasets:                       # point these at your copies. The lists name the PraNet split's test images.
  # `metadata` has a `report` column, or a `caption` column that is used as it is. The paper has texts for clinicdb too.
  kvasir:   {source: data/Kvasir-SEG, metadata: data/reports.csv, split: {test: data/kvasir-test.txt}}
  clinicdb: {source: data/CVC-ClinicDB, split: {test: data/clinicdb-test.txt}, allow_overlap: true}
  pooled:   {from: [kvasir, clinicdb]}
  cvc300:   {source: data/CVC-300, split: test}
  colondb:  {source: data/CVC-ColonDB, split: test}
  etis:     {source: data/ETIS-LaribPolypDB, split: test}
  polypgen: {source: data/PolypGen, split: test}
  centres:  {from: polypgen, where: {centre: [C1, C2, C3, C4, C5, C6]}}    # its single frames, without the sequences

generators:
  diffusion: {model: psdm, train_on: pooled}

synthetic:
  masks:          {generator: diffusion, masks: pooled}
  masks_and_text: {generator: diffusion, masks: pooled, prompts: [mask, text]}

task:
  model: {grid: [pranet, polyp_pvt, cascade]}
  train_on: pooled
  test_on: [cvc300, clinicdb, kvasir, colondb, etis, centres]

arms:
  baseline: {}
  S: {add: masks, use: pretrain}
  M: {add: [masks, masks_and_text], use: pretrain, versus: [baseline, S]}

published:
  - {note: Table 3, setting: model=pranet, test_set: cvc300, metric: dice, values: {baseline: 0.8822, S: 0.8837, M: 0.8849}}
  - {note: Table 3, setting: model=pranet, test_set: clinicdb, metric: dice, values: {baseline: 0.9083, S: 0.923, M: 0.9208}}
  - {note: Table 3, setting: model=pranet, test_set: kvasir, metric: dice, values: {baseline: 0.9072, S: 0.8976, M: 0.8937}}
  - {note: Table 3, setting: model=pranet, test_set: colondb, metric: dice, values: {baseline: 0.7124, S: 0.74, M: 0.7357}}
  - {note: Table 3, setting: model=pranet, test_set: etis, metric: dice, values: {baseline: 0.6225, S: 0.6355, M: 0.6781}}
  - {note: Table 4, setting: model=pranet, test_set: centres, metric: dice, values: {baseline: 0.712, S: 0.7176, M: 0.7248}}
  - {note: Table 3, setting: model=polyp_pvt, test_set: cvc300, metric: dice, values: {baseline: 0.888, S: 0.9074, M: 0.8913}}
  - {note: Table 3, setting: model=polyp_pvt, test_set: clinicdb, metric: dice, values: {baseline: 0.9216, S: 0.9303, M: 0.9328}}
  - {note: Table 3, setting: model=polyp_pvt, test_set: kvasir, metric: dice, values: {baseline: 0.9023, S: 0.9209, M: 0.9121}}
  - {note: Table 3, setting: model=polyp_pvt, test_set: colondb, metric: dice, values: {baseline: 0.8128, S: 0.8038, M: 0.8123}}
  - {note: Table 3, setting: model=polyp_pvt, test_set: etis, metric: dice, values: {baseline: 0.773, S: 0.8122, M: 0.7873}}
  - {note: Table 4, setting: model=polyp_pvt, test_set: centres, metric: dice, values: {baseline: 0.7338, S: 0.7542, M: 0.7556}}
  - {note: Table 3, setting: model=cascade, test_set: cvc300, metric: dice, values: {baseline: 0.8861, S: 0.8874, M: 0.8926}}
  - {note: Table 3, setting: model=cascade, test_set: clinicdb, metric: dice, values: {baseline: 0.9351, S: 0.935, M: 0.9402}}
  - {note: Table 3, setting: model=cascade, test_set: kvasir, metric: dice, values: {baseline: 0.9309, S: 0.9234, M: 0.9201}}
  - {note: Table 3, setting: model=cascade, test_set: colondb, metric: dice, values: {baseline: 0.8054, S: 0.8086, M: 0.8228}}
  - {note: Table 3, setting: model=cascade, test_set: etis, metric: dice, values: {baseline: 0.7842, S: 0.7933, M: 0.8031}}
  - {note: Table 4, setting: model=cascade, test_set: centres, metric: dice, values: {baseline: 0.7555, S: 0.7618, M: 0.7632}}
