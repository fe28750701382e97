"""Pure code: no I/O, no clock and no randomness."""
