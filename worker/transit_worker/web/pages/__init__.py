"""The dashboard: a function for each page, which reads what its template shows."""
