"""The compiled code: packing of genotypes, each device's products and screens, trees and text.

The modules at this level define layouts and interfaces, and never import numba. cpu/ and cuda/
implement them. To follow a search for epistasis, read packing.py, device.py and cpu/product.py. For
similarity and kinship, read vectors.py and cpu/dense.py. native.py explains how kernels are called.
"""
