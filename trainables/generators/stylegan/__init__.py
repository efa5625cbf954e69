"""StyleGAN2-ADA and StyleGAN3-T, conditioned on classes or on clusters inside them."""
