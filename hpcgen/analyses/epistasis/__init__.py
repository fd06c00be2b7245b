"""hpcgen epistasis: tests of interaction. Begin with analysis.py, which has its steps in order."""
