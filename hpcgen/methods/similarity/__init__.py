"""Proportional Similarity, CCC and DUO, of all pairs or all triples of vectors."""
