"""Packing, and the tuned products of each device."""
