"""hpcgen simulate: seeded genotypes, abundances or examples, with a planted effect."""
