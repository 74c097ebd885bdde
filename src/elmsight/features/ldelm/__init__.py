"""LDELM features: ELMs on patches of color and depth maps."""
