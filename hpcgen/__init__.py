"""Exhaustive genomics computations on a laptop or a cluster.

The command line is the public interface. Every submodule is private.
"""

__version__ = "0.1.0"
