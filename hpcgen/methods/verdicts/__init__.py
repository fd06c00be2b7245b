"""Whether a significant combination is an interaction, or is better explained in another way.

neighbours.py finds the variants that might explain it, selection.py chooses among their terms,
retests.py tests it again with those, and rule.py gives the verdict.
"""
