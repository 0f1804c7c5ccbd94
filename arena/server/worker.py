"""The main loop of a worker process, which `arena.server.process` starts."""

import logging
import os
import pickle
import sys
import threading
import time

from arena.core.errors import ArenaError
lazy from arena.api.serving.queue import open_queue_worker

POLL_INTERVAL_SECONDS = 0.1
FAULT_DELAY_SECONDS = 5

_logger = logging.getLogger("arena.server.worker")


def main() -> None:
    """Read the arguments from stdin, and score queued versions until stdin closes."""
    try:
        config, lease, is_primary, log_level = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    threading.Thread(target=_exit_with_server, daemon=True).start()
    logging.basicConfig(format="worker: %(message)s")
    logging.getLogger("arena").setLevel(log_level)
    while True:
        try:
            with open_queue_worker(config, lease) as worker:
                while True:
                    if is_primary:
                        worker.publish_leaderboard()
                    if not worker.run_next_job():
                        time.sleep(POLL_INTERVAL_SECONDS)
        except ArenaError as error:
            _logger.error("Retrying in %d s: %s", FAULT_DELAY_SECONDS, error)
            time.sleep(FAULT_DELAY_SECONDS)


def _exit_with_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main()
