"""Numbers, times and long texts, for people."""

from datetime import datetime


def count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def utc(moment: datetime | None) -> str:
    return moment.strftime("%Y-%m-%d %H:%M:%S UTC") if moment else "-"


def brief(text: str, length: int = 120) -> str:
    """The start of its first line."""
    line = text.partition("\n")[0]
    return text if len(text) <= length and line == text else f"{line[: length - 3]}..."
