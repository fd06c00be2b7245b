"""Principal components and mixed models that never form the kinship, and only multiply by it.

Vectors over the samples are float32 rows. docs/large-cohorts.md describes the method as a whole.
"""
