"""Main and epistatic kinship matrices, from sums over markers for each pair of samples."""
