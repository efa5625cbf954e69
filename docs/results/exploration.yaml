# What was tried for docs/results.md. Run it with --validation-only, so that the test sets stay unscored.
name: kvasir-100-exploration
image_size: 64
seeds: 2

datasets:
  kvasir: {source: data/Kvasir-SEG, split: [0.1, 0.15, 0.75]}
  clinicdb: {source: data/CVC-ClinicDB, split: test}
  polypgen: {source: data/PolypGen, split: test}
  neopolyp: {source: data/NeoPolyp, split: [0.97, 0.03, 0]}

generators:
  neopolyp: {model: fcvgan, preset: tiny, train_on: neopolyp, steps: 2500, validate_every: 500}
  transfer: {model: fcvgan, preset: tiny, init_from: neopolyp, steps: 500, validate_every: 500}
  fcvgan: {model: fcvgan, preset: tiny, validate_every: 500}
  stylegan: {model: stylegan2, preset: tiny, condition: none, steps: 2000, validate_every: 500}
  diffusion: {model: psdm, preset: tiny, steps: 1500, batch: 8, validate_every: 500}

synthetic:
  prior: {generator: fcvgan, latent: prior}
  fitted: {generator: fcvgan, latent: fitted}
  deformed: {generator: fcvgan, latent: fitted, deform: true}
  transferred: {generator: transfer, latent: fitted, deform: true}
  filtered: {generator: fcvgan, latent: fitted, deform: true, keep: {agreement: 0.7}}
  encoded: {generator: transfer, latent: encoder, deform: true}
  stylegan: {generator: stylegan}
  diffusion: {generator: diffusion, guidance: 2}

quality: false

task:
  model: smp
  encoder: tu-resnet18
  train_on: kvasir
  augment: classical
  steps: 500
  batch: 8
  learning_rate: 0.001
  schedule: cosine
  checkpoint: last
  validate_every: 500

arms:
  classical: {}
  flips: {augment: flips}
  fitted_with_flips: {add: fitted, augment: flips}
  prior: {add: prior}
  fitted: {add: fitted}
  deformed: {add: deformed}
  transferred: {add: transferred}
  stylegan: {add: stylegan}
  diffusion: {add: diffusion}
  # A second round, on the two best sets of the first.
  filtered: {add: filtered}
  encoded: {add: encoded}
  fewer: {add: deformed, ratio: 0.4}
  pretrained: {add: deformed, ratio: 8, use: pretrain, pretrain_steps: 150}
  pretrained_on_transferred: {add: transferred, ratio: 8, use: pretrain, pretrain_steps: 150}
  real_neopolyp: {add: neopolyp}
