# A whole study in a few minutes on two cores. `polyplab init --from demo` draws its images.
name: demo
note: These images are drawn by a program. The results show how polyplab works, and say nothing about colonoscopy.
image_size: 32
seeds: 3

datasets:
  drawn: {source: drawn, train_fraction: 0.25}

generators:
  gan: {model: fcvgan, preset: tiny, steps: 400, workers: 2}

synthetic:
  prior: {generator: gan, latent: prior}

quality: {features: none}       # downloads nothing

task: {model: unetpp, preset: tiny, steps: 150}

arms:
  real: {}
  mixed: {add: prior, ratio: {grid: [1, 2]}}
  synthetic_only: {add: prior, use: only}
