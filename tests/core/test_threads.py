import subprocess
import sys

_SCRIPT = """
import numpy, threadpoolctl
from arena.core.threads import limit_threads

def list_thread_counts():
    return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

with limit_threads():
    first_count = len(list_thread_counts())
import scipy.linalg
threadpoolctl.threadpool_limits(2)
with limit_threads():
    assert len(list_thread_counts()) > first_count and set(list_thread_counts()) == {1}
assert set(list_thread_counts()) == {2}
"""


def test_limit_covers_a_library_that_is_imported_after_the_first_call():
    subprocess.run([sys.executable, "-c", _SCRIPT], check=True)
