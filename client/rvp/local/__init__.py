"""A network on loopback, made of the real programs, for trying things out."""
