"""Measures Transit beside other Redis work queues. Run it with `python -m bench`."""
