"""The CPU device. The modules here that import numba are loaded only to be compiled."""
