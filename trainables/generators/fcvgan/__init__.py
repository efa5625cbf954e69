"""FCVGAN: a mask-to-image VAE-GAN with a fuzzy C-means latent."""
