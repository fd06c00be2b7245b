"""hpcgen pca."""
