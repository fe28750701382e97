"""Links each script in `lua/scripts` with the modules that it requires.

A script's keys and arguments are declared by using them: each `keys.name` and `args.name` in the
linked source becomes a key or an argument of the call, so no key can go undeclared. `args.rest` is
the index in ARGV of whatever follows the named arguments. The client supplies `now`, `partition`,
`queue`, `durability`, `silence` and `proof`.
"""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources

_REQUIRE = re.compile(r"require\('(\w+)'\)")
_COMMENT = re.compile(r"^\s*--.*$", re.MULTILINE)
# A table in capitals is indexed by data, so its functions are needed though nothing names them.
_FUNCTION = re.compile(r"^function (?!loaders\.)[a-z_]+\.(\w+)\(.*?^end\n", re.M | re.S)
_MEMBER = re.compile(r"\.(\w+)")
_FLAGS = re.compile(r"\A-- flags: (\S+)")
# A module runs when it is first required, so a call pays only for those that it uses.
_LOADER = """local loaders, loaded = {}, {}
local function require(name)
  loaded[name] = loaded[name] or loaders[name]()
  return loaded[name]
end
"""


@dataclass(frozen=True)
class Script:
    source: bytes
    sha: bytes
    keys: tuple[str, ...]
    args: tuple[str, ...]


def read_source(name: str) -> str:
    return resources.files("transit_lua").joinpath(f"{name}.lua").read_text(encoding="utf-8")


def _without_unused_functions(body: str) -> str:
    """Each call makes a closure of every function of a module, and declares the keys it uses."""
    while True:
        uses = Counter(_MEMBER.findall(body))
        unused = [match for match in _FUNCTION.finditer(body) if uses[match[1]] == 1]
        if not unused:
            return body
        for match in reversed(unused):
            body = body[: match.start()] + body[match.end() :]


def link(
    entry: str, *, shebang: bool, prune: bool = False, read: Callable[[str], str] = read_source
) -> Script:
    """`entry` is source text. fakeredis cannot parse the `shebang` line that carries its flags."""
    modules: dict[str, str] = {}

    def gather(source: str) -> str:
        source = _COMMENT.sub("", source)
        for name in _REQUIRE.findall(source):
            if name not in modules:
                modules[name] = ""
                modules[name] = f"function loaders.{name}()\n{gather(read(name))}\nend\n"
        return source

    main = gather(entry)
    body = _LOADER + "".join(modules.values()) + main
    if prune:
        body = _without_unused_functions(body)
    keys = tuple(sorted(set(re.findall(r"\bkeys\.(\w+)", body))))
    args = tuple(sorted(set(re.findall(r"\bargs\.(\w+)", body)) - {"rest"}))
    key_fields = "".join(f"{name} = KEYS[{n}], " for n, name in enumerate(keys, 1))
    arg_fields = "".join(f"{name} = ARGV[{n}], " for n, name in enumerate(args, 1))
    flags = _FLAGS.match(entry)
    source = (
        (f"#!lua flags={flags[1]}\n" if flags else "#!lua\n") * shebang
        + f"local keys = {{ {key_fields}}}\n"
        + f"local args = {{ {arg_fields}rest = {len(args) + 1} }}\n"
        + body
    ).encode()
    sha = hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()
    return Script(source, sha, keys, args)


def names() -> list[str]:
    folder = resources.files("transit_lua") / "scripts"
    return sorted(path.name[:-4] for path in folder.iterdir() if path.name.endswith(".lua"))


@functools.cache
def load(name: str, shebang: bool) -> Script:
    return link(read_source(f"scripts/{name}"), shebang=shebang, prune=True)
