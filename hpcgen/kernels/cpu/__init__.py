"""The CPU's kernels, and the Python that allocates their arrays and calls them.

The modules that import numba are loaded only to be compiled. Their callers therefore name them in a
native.Kernel, and do not import them. For the products, these are:

    Work                              Caller            Kernels
    Tables, by the sparse product     device.py         scan.py, product.py
    The two sides of that product     sides.py          listing.py, bits.py
    Tables, by the dense product      term_device.py    terms.py, dense.py
    Blocks of vectors                 multiplier.py     tuples.py, dense.py
    Vectors with few missing calls    missing.py        gaps.py
    Kinship's sparse product          counting.py       carriers.py
    Kinship's ordered sum             ordering.py       lookups.py
    Packed calls times vectors        packed.py         packed_kernels.py
"""
