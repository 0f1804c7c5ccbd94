"""Test the queue that runs a check's baselines."""

import sys
import threading
from functools import partial

import pytest

from arena.checks.background import open_job_queue


@pytest.mark.parametrize("use_thread", [False, True])
def test_jobs_run_in_order(use_thread):
    records, interval = [], sys.getswitchinterval()

    def record_job(index):
        records.append((index, threading.current_thread() is not threading.main_thread()))

    with open_job_queue(use_thread) as jobs:
        for index in range(3):
            jobs.submit_job(partial(record_job, index))
        jobs.wait_for_jobs()
    assert records == [(index, use_thread) for index in range(3)]
    assert sys.getswitchinterval() == pytest.approx(interval, abs=2e-6)


@pytest.mark.parametrize("use_thread", [False, True])
def test_exception_of_a_job_reaches_the_caller(use_thread):
    with pytest.raises(ZeroDivisionError), open_job_queue(use_thread) as jobs:
        jobs.submit_job(lambda: 1 / 0)
        jobs.wait_for_jobs()


def test_last_jobs_may_stay_pending():
    event, records = threading.Event(), []
    with open_job_queue(True) as jobs:
        jobs.submit_job(partial(records.append, "first"))
        jobs.submit_job(lambda: records.append(event.wait(60)))
        jobs.wait_for_jobs(max_pending=1)
        assert records == ["first"]
        event.set()
