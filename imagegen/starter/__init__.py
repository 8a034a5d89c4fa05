"""`imagegen init`: a first matrix, for the hardware of this host."""
