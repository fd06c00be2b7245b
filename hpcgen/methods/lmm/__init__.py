"""Linear mixed models: variance components, and tests under their covariance."""
