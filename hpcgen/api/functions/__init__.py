"""The public functions. Each runs the command of its name, and has its options as keywords."""
