# The FCVGAN paper's main experiment, for a GPU. See docs/papers.md for where it departs from the paper.
name: fcvgan
seeds: 5

datasets:                       # point these at your copies
  kvasir:   {source: data/Kvasir-SEG}
  clinicdb: {source: data/CVC-ClinicDB}
  sessile:  {source: data/Kvasir-Sessile}
  etis:     {source: data/ETIS-LaribPolypDB}

generators:
  own:    {model: fcvgan}       # on each setting's own data set
  shared: {model: fcvgan, train_on: kvasir}

synthetic:
  per_dataset: {generator: own, latent: encoder}
  transfer:    {generator: shared, latent: prior}

quality: {features: inception-2015}

task:
  model: unetpp
  train_on: {grid: [kvasir, clinicdb, sessile, etis]}
  test_on: train_on
  epochs: 150
  patience: 20
  degradations: all

arms:
  baseline: {}
  transfer: {add: transfer}
  per_dataset: {add: per_dataset, versus: [baseline, transfer]}

published:
  - {note: Table 4, setting: train_on=kvasir, test_set: kvasir, metric: dice, values: {baseline: 0.8318, transfer: 0.8518, per_dataset: 0.8461}}
  - {note: Table 4, setting: train_on=clinicdb, test_set: clinicdb, metric: dice, values: {baseline: 0.8812, transfer: 0.8887, per_dataset: 0.883}}
  - {note: Table 4, setting: train_on=sessile, test_set: sessile, metric: dice, values: {baseline: 0.4015, transfer: 0.4659, per_dataset: 0.4832}}
  - {note: Table 4, setting: train_on=etis, test_set: etis, metric: dice, values: {baseline: 0.7007, transfer: 0.7443, per_dataset: 0.7388}}
  - {note: Table 6, setting: train_on=etis, test_set: etis, metric: dice_blur, values: {baseline: 0.4206, transfer: 0.4957, per_dataset: 0.4845}}
  - {note: Table 6, setting: train_on=etis, test_set: etis, metric: dice_noise, values: {baseline: 0.2113, transfer: 0.1899, per_dataset: 0.1739}}
  - {note: Table 6, setting: train_on=etis, test_set: etis, metric: dice_brightness, values: {baseline: 0.0947, transfer: 0.2008, per_dataset: 0.2482}}
  - {note: Table 6, setting: train_on=etis, test_set: etis, metric: dice_contrast, values: {baseline: 0.0567, transfer: 0.2578, per_dataset: 0.2851}}
  - {note: Tables 7 and 8, setting: train_on=kvasir, metric: fid, values: {per_dataset: 68.91, transfer: 126.58}}
  - {note: Tables 7 and 8, setting: train_on=kvasir, metric: ssim_source, values: {per_dataset: 0.354, transfer: 0.367}}
  - {note: Tables 7 and 8, setting: train_on=kvasir, metric: psnr_source, values: {per_dataset: 11.32, transfer: 11.89}}
  - {note: Tables 7 and 8, setting: train_on=kvasir, metric: correlation, values: {per_dataset: 0.923, transfer: 0.886}}
  - {note: Tables 7 and 8, setting: train_on=clinicdb, metric: fid, values: {per_dataset: 107.27, transfer: 189.37}}
  - {note: Tables 7 and 8, setting: train_on=clinicdb, metric: ssim_source, values: {per_dataset: 0.545, transfer: 0.289}}
  - {note: Tables 7 and 8, setting: train_on=clinicdb, metric: psnr_source, values: {per_dataset: 14.49, transfer: 12.14}}
  - {note: Tables 7 and 8, setting: train_on=clinicdb, metric: correlation, values: {per_dataset: 0.948, transfer: 0.683}}
  - {note: Tables 7 and 8, setting: train_on=sessile, metric: fid, values: {per_dataset: 170.62, transfer: 186.74}}
  - {note: Tables 7 and 8, setting: train_on=sessile, metric: ssim_source, values: {per_dataset: 0.387, transfer: 0.331}}
  - {note: Tables 7 and 8, setting: train_on=sessile, metric: psnr_source, values: {per_dataset: 12.06, transfer: 11.85}}
  - {note: Tables 7 and 8, setting: train_on=sessile, metric: correlation, values: {per_dataset: 0.899, transfer: 0.771}}
  - {note: Tables 7 and 8, setting: train_on=etis, metric: fid, values: {per_dataset: 195.11, transfer: 191.02}}
  - {note: Tables 7 and 8, setting: train_on=etis, metric: ssim_source, values: {per_dataset: 0.466, transfer: 0.353}}
  - {note: Tables 7 and 8, setting: train_on=etis, metric: psnr_source, values: {per_dataset: 11.68, transfer: 11.25}}
  - {note: Tables 7 and 8, setting: train_on=etis, metric: correlation, values: {per_dataset: 0.931, transfer: 0.726}}
