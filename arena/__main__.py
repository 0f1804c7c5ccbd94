"""Start the `arena` command."""

import atexit
import gc
import sys

from arena.cli import main
from arena.core.imports import LazyModuleFinder


def launch() -> None:
    # Full garbage collections, during imports and at exit, would take a quarter of a short
    # command's time. Make them rarer, and skip the last one.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    # scipy imports every subpackage of numpy. These two are a third of its import time.
    sys.meta_path.insert(0, LazyModuleFinder("numpy.f2py", "numpy.testing"))
    main()


if __name__ == "__main__":
    launch()
