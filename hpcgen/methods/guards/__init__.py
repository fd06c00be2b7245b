"""Guards: second tests that keep a P value true far into the tail, where textbook ones fail.

A binary trait is guarded by Firth's penalised likelihood (binary.py), and a measured one by its
ranks and by robust standard errors (measured.py). docs/p-values.md has the definitions.
"""
