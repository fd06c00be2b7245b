"""hpcgen similarity: PS, CCC and DUO. Begin with analysis.py, which has its steps in order."""
