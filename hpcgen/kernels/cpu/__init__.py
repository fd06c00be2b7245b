"""The CPU device. Modules that import numba are only ever loaded to be compiled."""
