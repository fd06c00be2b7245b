"""hpcgen lmm: mixed models. Begin with analysis.py, which has its steps in order."""
