"""The supervisor: it runs no handler, so it can always renew leases and replace runners."""
