import subprocess
import sys

import pytest

from support.commands import run_arena


@pytest.mark.parametrize("arguments", [["--verbose", "runs"], ["runs", "--verbose"]])
def test_verbose_logs_to_stderr_for_that_command_only(arguments):
    result = run_arena(*arguments)
    assert (result.status, result.out) == (2, "")
    assert "arena.cli: The command failed\nTraceback" in result.err
    assert run_arena("runs").err.startswith("error: ")


def test_help_imports_no_numerical_library():
    code = (
        "import sys; from arena.cli import app; app(['--help'], standalone_mode=False);"
        "print({'numpy', 'pandas', 'numba', 'pydantic', 'bokeh'} & set(sys.modules))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.endswith("set()\n")


def test_store_does_not_import_pandas():
    code = "import sys, arena.store.repository; assert 'pandas' not in sys.modules; import pandas"
    subprocess.run([sys.executable, "-c", code], check=True)
