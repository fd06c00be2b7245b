"""Genomic prediction: the best linear unbiased predictor under a fitted mixed model (GBLUP)."""
