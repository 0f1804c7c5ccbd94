import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("arena", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("arena")

ROOT = Path(__file__).parents[1]
NO_SHARED_DATA = "the third-party data is not beside this checkout"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


def fail_skip_in_ci(report):
    """CI installs every tool and has a sandbox, so a skip there hides an untested feature."""
    if os.environ.get("CI") and report.skipped and NO_SHARED_DATA not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def default_sigint_handler():
    """A shell's background job ignores SIGINT, and a test of pdb leaves pdb's handler installed."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """Return the directory of third-party data, which is beside the checkout and never in it."""
    directory = ROOT.parent / "shared"
    if not (directory / "data").is_dir():
        pytest.skip(NO_SHARED_DATA)
    return directory


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Change to an empty directory, without ARENA_DB, so that no test writes to the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ARENA_DB", raising=False)
    return tmp_path
