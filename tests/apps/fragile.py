"""An app that notes each import of it. A file on the stage makes it "broken" or "slow"."""

from tests.apps.actors import make
from tests.apps.stage import Stage

__all__ = ["make"]

Stage.current().record("import", "fragile")
if (Stage.current().folder / "broken").exists():
    raise ImportError("a deploy has gone wrong")
if (Stage.current().folder / "slow").exists():
    Stage.current().hold(f"load-{len(Stage.current().events('import'))}")
