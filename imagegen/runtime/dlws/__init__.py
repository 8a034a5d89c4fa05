"""A drop-in for the bootstrap scripts of the DLWS platform."""
