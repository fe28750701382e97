"""The lanes, at moments that a test of a whole worker cannot choose."""

import threading
from collections import deque

from transit_worker.runner.lanes import SyncLane


def test_handing_back_does_not_take_a_threads_dismissal():
    lane = SyncLane(deque(), lambda: None)
    threads = [threading.Thread(target=lane.serve, daemon=True) for _ in range(2)]
    for _ in threads:
        lane.dismiss_thread()

    lane.hand_back_waiting()

    for thread in threads:
        thread.start()
        thread.join(30)
        assert not thread.is_alive()
