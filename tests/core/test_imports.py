"""Test that lazy and hidden modules are not executed, and stay usable."""

import subprocess
import sys
from importlib import import_module

import pytest

from arena.core.imports import LazyModuleFinder, hide_module

from support.commands import write_file


def test_lazy_module_runs_when_an_attribute_is_read(working_directory, monkeypatch, capsys):
    write_file("deferred.py", "print('executed')\nVALUE = 3")
    monkeypatch.syspath_prepend(working_directory)
    monkeypatch.setattr(sys, "meta_path", [LazyModuleFinder("deferred"), *sys.meta_path])
    module = import_module("deferred")
    del sys.modules["deferred"]
    assert not capsys.readouterr().out
    assert (module.VALUE, capsys.readouterr().out) == (3, "executed\n")


@pytest.mark.parametrize("is_imported", [False, True])
def test_hidden_module_is_restored(monkeypatch, is_imported):
    import_module("colorsys")
    if not is_imported:
        monkeypatch.delitem(sys.modules, "colorsys")
    previous = sys.modules.get("colorsys", "absent")
    with hide_module("colorsys"), pytest.raises(ImportError):
        import_module("colorsys")
    assert sys.modules.get("colorsys", "absent") is previous


def test_terminal_chart_does_not_import_numba():
    script = "import sys, arena.report.renderers.terminal_chart; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
