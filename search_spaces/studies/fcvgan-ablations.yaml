# The FCVGAN paper's ablations, for a GPU. The paper ran each once; five seeds give them intervals.
name: fcvgan-ablations
seeds: 5

datasets:                       # point these at your copies
  kvasir:   {source: data/Kvasir-SEG}
  clinicdb: {source: data/CVC-ClinicDB}
  sessile:  {source: data/Kvasir-Sessile}
  etis:     {source: data/ETIS-LaribPolypDB}

generators:
  full: {model: fcvgan, train_on: kvasir, variant: full}
  fcm_gan: {model: fcvgan, train_on: kvasir, variant: fcm_gan}
  cvae_gan: {model: fcvgan, train_on: kvasir, variant: cvae_gan}
  cvae: {model: fcvgan, train_on: kvasir, variant: cvae}
  gan: {model: fcvgan, train_on: kvasir, variant: gan}

synthetic:
  full: {generator: full}
  fcm_gan: {generator: fcm_gan}
  cvae_gan: {generator: cvae_gan}
  cvae: {generator: cvae}
  gan: {generator: gan}

quality: {features: inception-2015}

task:
  model: unetpp
  train_on: {grid: [kvasir, clinicdb, sessile, etis]}
  test_on: train_on
  epochs: 150
  patience: 20

arms:
  baseline: {}
  full: {add: full}
  fcm_gan: {add: fcm_gan}
  cvae_gan: {add: cvae_gan}
  cvae: {add: cvae}
  gan: {add: gan}

published:                      # gains over the baseline, in percent
  - {note: Ablation, setting: train_on=kvasir, test_set: kvasir, metric: relative_gain, values: {full: 2.98, fcm_gan: 0.67, cvae_gan: 2.58, cvae: 0.3, gan: 0.26}}
  - {note: Ablation, setting: train_on=clinicdb, test_set: clinicdb, metric: relative_gain, values: {full: 1.24, fcm_gan: 1.75, cvae_gan: 1.65, cvae: 0.98, gan: 2.36}}
  - {note: Ablation, setting: train_on=sessile, test_set: sessile, metric: relative_gain, values: {full: 37.43, fcm_gan: 45.74, cvae_gan: 44.87, cvae: 18.27, gan: 38.78}}
  - {note: Ablation, setting: train_on=etis, test_set: etis, metric: relative_gain, values: {full: 14.02, fcm_gan: -19.01, cvae_gan: -4, cvae: -21.53, gan: -11.36}}
