"""The packing of genotypes into bits, and the tuned products of each device."""
