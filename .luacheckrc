std = "lua51"
max_line_length = 100
-- `keys`, `args` and `flags` are declared by the bundler, transit_redis/client/bundler.py.
read_globals = { "redis", "cjson", "KEYS", "ARGV", "keys", "args", "flags" }
