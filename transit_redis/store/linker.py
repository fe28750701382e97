"""Links a Lua entry point with the modules that it requires, into one script.

A script's keys and arguments are declared by using them: each `keys.name` and `args.name` in the
linked source becomes a key or an argument of the call, so no key can go undeclared. `args.rest` is
the index in ARGV of whatever follows the named arguments.

Redis keeps nothing from one call to the next, so each call makes every table, closure and captured
local again, and that is most of what a small call costs. So a module runs only when a call first
uses it, and the names of modules, constants, keys and arguments are resolved here.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

_STRING = r"'(?:[^'\\\n]|\\.)*'"
_REQUIRE = re.compile(r"require\('(\w+)'\)")
_COMMENT = re.compile(r"^\s*--.*$", re.MULTILINE)
_FLAGS = re.compile(r"\A-- flags: (\S+)")
# luacheck forbids shadowing, so each of these means the same throughout its file.
_ALIAS = re.compile(rf"^local (\w+) = ({_REQUIRE.pattern})\n", re.MULTILINE)
_CONSTANT = re.compile(rf"^local ([A-Z_]+) = ([\d *]+|{_STRING})\n", re.MULTILINE)
# A table in capitals is indexed by data, so its functions are needed though nothing names them.
_FUNCTION = re.compile(r"^function ([a-z_]+\.\w+)\(.*?^end\n", re.MULTILINE | re.DOTALL)
_MEMBER = re.compile(r"\b\w+\.\w+")
_DECLARED = re.compile(r"\b(?:keys|args)\.\w+")


class Script(NamedTuple):
    source: bytes
    sha: bytes
    keys: tuple[str, ...]
    args: tuple[str, ...]


def link(entry: str, read: Callable[[str], str], *, shebang: bool, prune: bool = False) -> Script:
    """`entry` is source text. fakeredis cannot parse the `shebang` line that carries its flags."""
    modules: dict[str, str] = {}

    def gather(source: str) -> str:
        source = _COMMENT.sub("", source)
        for name in _REQUIRE.findall(source):
            if name not in modules:
                modules[name] = ""
                modules[name] = gather(read(name))
        return _with_names_resolved(source)

    main = gather(entry)
    if prune:
        modules = _reachable(main, modules)
    body = _loader([_presized(name, source) for name, source in modules.items()]) + main

    declared = set(_DECLARED.findall(body))
    keys = sorted(name[5:] for name in declared if name.startswith("keys."))
    args = sorted(name[5:] for name in declared - {"args.rest"} if name.startswith("args."))
    places = {f"keys.{name}": f"KEYS[{n}]" for n, name in enumerate(keys, 1)}
    places |= {f"args.{name}": f"ARGV[{n}]" for n, name in enumerate(args, 1)}
    places["args.rest"] = str(len(args) + 1)
    numbers = {name: n for n, name in enumerate(modules, 1)}
    body = _DECLARED.sub(lambda match: places[match[0]], body)
    body = _REQUIRE.sub(lambda match: f"modules[{numbers[match[1]]}]", body)

    flags = _FLAGS.match(entry)
    source = ((f"#!lua flags={flags[1]}\n" if flags else "#!lua\n") * shebang + body).encode()
    sha = hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()
    return Script(source, sha, tuple(keys), tuple(args))


def _with_names_resolved(source: str) -> str:
    meanings = {name: call for name, call, _ in _ALIAS.findall(source)}
    meanings |= {name: f"({value})" for name, value in _CONSTANT.findall(source)}
    if not meanings:
        return source
    # Not inside a string, nor as a field or the key of one.
    use = re.compile(rf"{_STRING}|(?<![\w.:])\w+\b(?! = )")
    rest = _CONSTANT.sub("", _ALIAS.sub("", source))
    return use.sub(lambda match: meanings.get(match[0], match[0]), rest)


def _reachable(main: str, modules: Mapping[str, str]) -> dict[str, str]:
    """Without the functions and modules that nothing names, whose keys a call would declare."""
    while True:
        whole = main + "".join(modules.values())
        uses = Counter(_MEMBER.findall(_REQUIRE.sub(r"\1", whole)))
        required = set(_REQUIRE.findall(whole))
        kept = {name: _pruned(modules[name], uses) for name in modules if name in required}
        if kept == modules:
            return kept
        modules = kept


def _pruned(source: str, uses: Counter[str]) -> str:
    return _FUNCTION.sub(lambda match: match[0] if uses[match[1]] > 1 else "", source)


def _presized(name: str, source: str) -> str:
    """Lua sizes a table by the fields in its constructor, and otherwise rehashes as it grows."""
    members = set(re.findall(rf"\b{name}\.(\w+)(?:\(| =|,)", source))
    opening = f"local {name} = {{"
    return source.replace(opening, opening + " _ = nil," * len(members), 1)


def _loader(modules: Sequence[str]) -> str:
    """One function for all modules, since a function for each would be a closure for each."""
    if not modules:
        return ""
    return f"""local modules = {{ {"nil, " * len(modules)}}}
local function run_module(number)
{_branches(modules, 1)}end
setmetatable(modules, {{ __index = function(_, number)
  local module = run_module(number)
  modules[number] = module
  return module
end }})
"""


def _branches(modules: Sequence[str], first: int) -> str:
    if len(modules) == 1:
        return modules[0] + "\n"
    half = len(modules) // 2
    lower, upper = _branches(modules[:half], first), _branches(modules[half:], first + half)
    return f"if number < {first + half} then\n{lower}else\n{upper}end\n"
