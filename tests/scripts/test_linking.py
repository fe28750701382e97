from transit_redis.store import linker

MODULE = """local box, BY_KIND = {}, {}
function box.inner()
  return keys.wanted
end
function box.outer(kind)
  return BY_KIND[kind]()
end
function box.spare_inner()
  return keys.unwanted
end
function box.spare()
  return box.spare_inner()
end
function BY_KIND.letter()
  return box.inner()
end
return box
"""


def test_pruning_keeps_only_the_functions_that_a_script_can_reach():
    entry = "return require('box').outer(args.kind)"
    script = linker.link(entry, lambda _: MODULE, shebang=False, prune=True)
    assert script.keys == ("wanted",)
    assert b"BY_KIND.letter" in script.source
    assert b"spare" not in script.source
