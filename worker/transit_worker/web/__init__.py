"""The dashboard and the HTTP API."""

import importlib.util

if not all(map(importlib.util.find_spec, ("jinja2", "starlette", "uvicorn"))):
    raise ImportError(
        "The dashboard and the HTTP API need Transit's 'web' extra. "
        "In its clone, run: pip install '.[web]'"
    )

from transit_worker.web.application import Web

__all__ = ["Web"]
