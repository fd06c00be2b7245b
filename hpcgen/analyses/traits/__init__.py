"""Several traits in one run, for any analysis of a trait."""
