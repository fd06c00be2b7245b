"""The hyper-ensemble of parSMURF: forests grown on rebalanced parts of imbalanced data."""
