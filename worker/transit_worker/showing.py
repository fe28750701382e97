"""Users' text and values, made safe for a terminal or for JSON."""

import math
from datetime import datetime
from typing import Any


def as_text(text: str) -> str:
    """Escapes what a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def plain(value: Any) -> Any:
    """The nearest that JSON has."""
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): plain(value[key]) for key in value}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, datetime):
        return value.isoformat()
    return value if value is None or isinstance(value, str | int) else str(value)
