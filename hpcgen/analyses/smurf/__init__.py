"""hpcgen smurf: hyper-ensembles of forests for a rare class."""
