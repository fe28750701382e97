std = "lua51"
max_line_length = 100
-- `keys` and `args` are declared by the linker, transit_redis/store/linker.py.
read_globals = { "redis", "ARGV", "keys", "args" }
