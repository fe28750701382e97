"""Redis: keys, scripts, connections, and each operation written once, without I/O."""
