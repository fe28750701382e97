"""The `transit` command: the worker, with its supervisor and runners, and the tools around it."""
