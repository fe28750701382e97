"""Transit's Lua, as package data. `transit_redis.store.scripts` links and loads it."""
