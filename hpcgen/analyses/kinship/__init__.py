"""hpcgen kinship: relationship matrices. Begin with analysis.py, which has its steps in order."""
