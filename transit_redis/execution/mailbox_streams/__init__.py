"""Turns the entries of mailbox streams into jobs and messages, in a worker or in a drain."""
