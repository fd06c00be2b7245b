"""One Analysis for each method, and the commands that run no jobs."""
