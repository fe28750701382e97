"""A runner: one OS process that claims jobs, runs their handlers and settles them."""
