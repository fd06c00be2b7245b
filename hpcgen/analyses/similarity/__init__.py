"""hpcgen similarity: PS, CCC, DUO and correlations. analysis.py has its steps in order."""
