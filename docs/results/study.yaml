# The study behind docs/results.md. Its three comparisons were fixed before any of its test sets was scored.
name: kvasir-100
image_size: 64
seeds: [2, 3, 4, 5, 6, 7, 8, 9]     # none that the exploration used

datasets:
  kvasir: {source: data/Kvasir-SEG, split: [0.1, 0.15, 0.75]}
  clinicdb: {source: data/CVC-ClinicDB, split: test}
  polypgen: {source: data/PolypGen, split: test}
  neopolyp: {source: data/NeoPolyp, split: [0.97, 0.03, 0]}

generators:
  neopolyp: {model: fcvgan, preset: tiny, train_on: neopolyp, steps: 2500, validate_every: 500}
  transfer: {model: fcvgan, preset: tiny, init_from: neopolyp, steps: 500, validate_every: 500}
  fcvgan: {model: fcvgan, preset: tiny, validate_every: 500}

synthetic:
  deformed: {generator: fcvgan, latent: fitted, deform: true}
  transferred: {generator: transfer, latent: fitted, deform: true}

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
  deformed: {add: deformed}
  transferred: {add: transferred}
