"""Small faults in the Lua, found by pattern so that new code gets its own."""

import re
from importlib import resources
from typing import NamedTuple

from transit_redis.store import scripts

# A comment or a string, in which nothing is mutated.
_PROSE = re.compile(r"--.*|'(?:[^'\\\n]|\\.)*'")

_FAULTS = [
    # Each ordering is moved by one, and reversed.
    (r"<(?!=)", ["<=", ">="]),
    (r"<=", ["<", ">"]),
    (r">(?!=)", [">=", "<="]),
    (r">=", [">", "<"]),
    (r"==", ["~="]),
    (r"~=", ["=="]),
    (r"math\.min", ["math.max"]),
    (r"math\.max", ["math.min"]),
    # A holder check is removed, or is given the stored retainer in place of the caller's.
    (r"(?<!function )is_holder\(state, retainer\)", ["true", "state.kind == 'held'"]),
    (r"(?<=pact\.state, )retainer\b", ["pact.state.retainer"]),
    (r"\border\.retainer\b", ["pact.state.retainer"]),
    # The lifecycle's answer is ignored.
    (r"(?<!function )lifecycle\.is_claimable\([^()]*\)", ["true", "false"]),
    (
        r"(?<!function )lifecycle\.on_(?:heartbeat|release|settle)\([^()]*\)",
        [r"(\g<0> or lifecycle.AVAILABLE)"],
    ),
]


class Mutant(NamedTuple):
    module: str
    line: str
    """The changed line, which names the mutant wherever it moves to."""
    source: str

    def __str__(self):
        return f"{self.module}: {self.line}"


def modules():
    root = resources.files("transit_lua")
    files = [path.name for path in root.iterdir()]
    files += [f"scripts/{path.name}" for path in (root / "scripts").iterdir()]
    return sorted(name.removesuffix(".lua") for name in files if name.endswith(".lua"))


def mutants_of(module, source):
    code = _PROSE.sub(lambda prose: "_" * len(prose[0]), source)
    for pattern, replacements in _FAULTS:
        for match in re.finditer(pattern, code):
            for replacement in replacements:
                text = source[: match.start()] + match.expand(replacement) + source[match.end() :]
                line = text.splitlines()[source.count("\n", 0, match.start())]
                yield Mutant(module, line.strip(), text)


def all_mutants():
    return [
        each for module in modules() for each in mutants_of(module, scripts.read_source(module))
    ]


def with_fuel(source):
    """Makes an endless loop an error: Redis cannot stop a script that has written."""
    burn = r"\g<0> fuel = fuel - 1 assert(fuel > 0, 'endless loop')"
    looping, loops = re.subn(r"(?m)^ *while .* do$", burn, source)
    # After the first line, which may carry the script's flags.
    return looping.replace("\n", "\nlocal fuel = 5000\n", 1) if loops else source
