"""An app that notes each import of it, and stops loading once the stage has a file "broken"."""

from tests.apps.actors import make
from tests.apps.stage import Stage

__all__ = ["make"]

Stage.current().record("import", "fragile")
if (Stage.current().folder / "broken").exists():
    raise ImportError("a deploy has gone wrong")
