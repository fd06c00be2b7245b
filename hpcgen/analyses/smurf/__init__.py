"""hpcgen smurf: parSMURF's forests. Begin with analysis.py, which has its steps in order."""
