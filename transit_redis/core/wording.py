"""Numbers and lengths of time, for people."""


def count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def brief(text: str, length: int = 120) -> str:
    """The start of its first line."""
    line = text.partition("\n")[0]
    return text if len(text) <= length and line == text else f"{line[: length - 3]}..."
