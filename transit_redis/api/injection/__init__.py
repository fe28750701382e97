"""`Depends`: opening providers, and filling the parameters of handlers with their values."""
