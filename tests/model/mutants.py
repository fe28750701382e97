"""Small faults in the Lua, found by pattern so that new code gets its own."""

import re
from importlib import resources
from typing import NamedTuple

from transit_redis.client import scripts

# A comment or a string, in which nothing is mutated.
_PROSE = re.compile(r"--.*|'(?:[^'\\\n]|\\.)*'")
_FUNCTION = re.compile(r"(local |return )?function[ (].*\)")
_PROBED = re.compile(r"[<>=~]=|[<>]|math\.m(?:in|ax)(?=\()")
_TOKEN = re.compile(r"\w+|[<>=~]=|\.\.|\S")
_BRACKETS = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_AROUND_OPERANDS = {"and", "or", "if", "elseif", "then", "while", "do", "until", "return", "end"}
_AROUND_OPERANDS |= {"=", ","}
_ARITHMETIC = {"+", "-", "*", "/", "%", "^", ".."}

# Any script may log. A call logs each name once.
_PROBES = """
local reached = {}
local function reach(name)
  reached[name] = reached[name] or redis.log(redis.LOG_WARNING, 'reached ' .. name) or true
end
local function probe_comparison(site, left, operator, right)
  reach(left == right and site .. '=' or site)
  if operator == '==' or operator == '~=' then
    return (left == right) == (operator == '==')
  elseif operator == '<' or operator == '>' then
    return operator == '<' and left < right or operator == '>' and left > right
  end
  return operator == '<=' and left <= right or operator == '>=' and left >= right
end
local function probe_choice(site, choose, ...)
  reach(math.min(...) == math.max(...) and site .. '=' or site)
  return choose(...)
end
"""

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
    (r"(\w+\.state), (?:retainer|lease_token)\b", [r"\1, \1.retainer"]),
    (r"\b(pact|entry), \w+\.(?:retainer|lease_token)\b", [r"\1, \1.state.retainer"]),
    # The lifecycle's answer is ignored.
    (r"(?<!function )lifecycle\.is_claimable\([^()]*\)", ["true", "false"]),
    (
        r"(?<!function )(?<!assert\()lifecycle\.on_(?!claim|retire)\w+\([^()]*\)",
        [r"(\g<0> or lifecycle.AVAILABLE)"],
    ),
]


class Mutant(NamedTuple):
    module: str
    line: str
    """The changed line, which names the mutant wherever it moves to."""
    source: str
    region: str = ""
    """What has to run for the change to matter: see `regions`."""
    signs: frozenset[str] = frozenset()
    """What `with_probes` logs when the changed expression would have had another value."""

    def __str__(self):
        return f"{self.module}: {self.line}"


def modules():
    root = resources.files("transit_lua")
    return sorted(str(path.relative_to(root).with_suffix("")) for path in root.rglob("*.lua"))


def regions(module, source):
    """For each line, the name of the outermost function that it is in, or else of its module."""
    names, current = [], module
    for number, line in enumerate(source.splitlines()):
        if _FUNCTION.fullmatch(line):
            current = f"{module}:{number}"
        names.append(current)
        if line == "end":
            current = module
    return names


def _code_of(source):
    """Blanks the comments and turns each string into a word, leaving the rest in its place."""
    return _PROSE.sub(lambda prose: (" " if prose[0][0] == "-" else "_") * len(prose[0]), source)


def _operand(tokens, direction):
    """The far token of a comparison's operand, given the tokens that lead away from the operator.

    `direction` is 1 for the right operand, and -1 for the left.
    """
    last, depth = None, 0
    for token in tokens:
        if last and not depth:
            starts_line = "\n" in token.string[last.end() : token.start()]
            is_next_statement = starts_line and _ARITHMETIC.isdisjoint([last[0], token[0]])
            if is_next_statement or token[0] in _AROUND_OPERANDS:
                break
        depth += _BRACKETS.get(token[0], 0) * direction
        if depth < 0:
            break
        last = token
    return last


def _with_probed_expressions(module, source):
    tokens = list(_TOKEN.finditer(code := _code_of(source)))
    places = {token.start(): index for index, token in enumerate(tokens)}
    edits = []
    for match in _PROBED.finditer(code):
        site, index = f"{module}@{match.start()}", places[match.start()]
        if match[0].startswith("math"):
            edits.append((match.start(), match.end() + 1, f"probe_choice('{site}', {match[0]}, "))
        else:
            start = _operand(tokens[:index][::-1], -1).start()
            end = _operand(tokens[index + 1 :], 1).end()
            edits += [(start, start, f"probe_comparison('{site}', "), (end, end, ")")]
            edits.append((*match.span(), f", '{match[0]}',"))
    for start, end, text in sorted(edits, reverse=True):
        source = source[:start] + text + source[end:]
    return source


def with_probes(module, source):
    """Has a call log the regions that it enters, and the comparisons that it makes.

    A comparison, a minimum or a maximum is logged as `<module>@<offset>`. If its operands are
    equal, `=` follows.
    """
    lines = _with_probed_expressions(module, source).splitlines()
    for number, name in enumerate(regions(module, source)):
        if _FUNCTION.fullmatch(lines[number]):
            lines[number] += f" reach('{name}')"
    return "\n".join([f"{lines[0]}{_PROBES}reach('{module}')", *lines[1:]])


def _signs(site, original, replacement):
    if not _PROBED.match(f"{original}("):
        return frozenset()
    if original.startswith("math"):
        return frozenset({site})
    moves_by_one = original[0] == replacement[0]
    return frozenset({f"{site}="} if moves_by_one else {f"{site}=", site})


def mutants_of(module, source):
    names, code = regions(module, source), _code_of(source)
    for pattern, replacements in _FAULTS:
        for match in re.finditer(pattern, code):
            for replacement in replacements:
                text = source[: match.start()] + match.expand(replacement) + source[match.end() :]
                number = source.count("\n", 0, match.start())
                signs = _signs(f"{module}@{match.start()}", match[0], replacement)
                yield Mutant(module, text.splitlines()[number].strip(), text, names[number], signs)


def together(mutants):
    """The source of each module that `mutants` change, with all of their changes."""
    sources = {}
    for mutant in mutants:
        original = scripts.read_source(mutant.module).splitlines()
        lines = sources.setdefault(mutant.module, original.copy())
        for number, line in enumerate(mutant.source.splitlines()):
            if line != original[number]:
                assert lines[number] == original[number], f"{mutant} shares its line."
                lines[number] = line
    return {module: "\n".join(lines) for module, lines in sources.items()}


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
