"""Proportional Similarity, CCC and DUO of pairs or triples of vectors, and correlations."""
