"""On PYTHONPATH, it moves the wall clock of a supervisor and its runners from their first line."""

import os
import time

_SKEW = int(os.environ["TRANSIT_TEST_SKEW"])
_time, _time_ns = time.time, time.time_ns

time.time = lambda: _time() + _SKEW
time.time_ns = lambda: _time_ns() + _SKEW * 10**9
