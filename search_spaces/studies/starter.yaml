# Do FCVGAN's images help a U-Net on Kvasir-SEG? Check this file with `polyplab plan`, then `polyplab run`.
# As written it fits two CPU cores. With a GPU, remove the preset, raise the task's steps, and set image_size to 256.
name: my-study
image_size: 64
seeds: 6                        # a count, or a list. More seeds can show smaller differences.

datasets:
  # Kvasir-SEG (Jha et al. 2020) is for research and education. For your own data, name a folder or
  # archive that holds images/ and masks/. Paths are relative to this file.
  kvasir: {source: "https://datasets.simula.no/downloads/kvasir-seg.zip"}   # split 70/15/15
  # external: {source: data/another-hospital, split: test}                  # only ever scored

generators:
  gan: {model: fcvgan, preset: tiny}

synthetic:
  painted: {generator: gan, latent: fitted, deform: true}    # new images, on moved and scaled training masks

# Each set is also judged by FID and its kin. That downloads two networks, unless you add: quality: {features: none}

task:
  model: smp
  encoder: tu-resnet18          # with ImageNet weights, which are downloaded
  train_on: kvasir
  augment: classical            # synthetic images must beat what is free
  steps: 500
  batch: 8
  learning_rate: 0.001
  schedule: cosine

arms:                           # each is compared with the first, and all get the same number of steps
  real: {}
  mixed: {add: painted}         # try ratio: {grid: [0.5, 1, 2]}, or use: pretrain
