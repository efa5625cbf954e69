"""PSDM: latent diffusion guided by masks, boxes, text and classes."""
