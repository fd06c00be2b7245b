"""hpcgen predict: genomic prediction for every genotyped sample."""
