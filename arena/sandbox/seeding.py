"""Seed the random generators that an agent can use without `market.rng`."""

import hashlib
import random
import secrets
import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.random import bit_generator

from arena.sandbox.importer import strip_private_prefixes
lazy from arena.compiled.numba_internals import seed_numba_generators

type RandomState = tuple[Any, Any, _EntropySource | None]


class _EntropySource:
    """A deterministic replacement for the operating system's entropy.

    Each calling module has its own sequence. A library that creates a generator on import does so
    once per process, which must not shift the seeds that the submission gets.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._call_counts: dict[str, int] = {}

    def draw_bits(self, module: str, bit_count: int) -> int:
        self._call_counts[module] = self._call_counts.get(module, 0) + 1
        digest = hashlib.shake_256(ascii((self._seed, module, self._call_counts[module])).encode())
        return int.from_bytes(digest.digest(bit_count // 8))


_entropy_source: _EntropySource | None = None


def seed_global_generators(seed: int) -> None:
    """Seed `random`, `numpy.random` and, if numba is loaded, their compiled counterparts."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if "numba" in sys.modules:
        seed_numba_generators(seed)


def seed_all_generators(seed: int) -> None:
    """Seed the global generators, and every generator that is later created without a seed.

    `secrets` and `os.urandom` are unaffected.
    """
    global _entropy_source
    install_entropy_hooks()
    _entropy_source = _EntropySource(seed)
    seed_global_generators(seed)


def restore_system_entropy() -> None:
    """Let generators that are created without a seed use the operating system's entropy again."""
    global _entropy_source
    _entropy_source = None


def get_random_state() -> RandomState:
    """Return the state of Python's and numpy's global generators and of the entropy source."""
    return random.getstate(), np.random.get_state(), _entropy_source  # noqa: NPY002


def set_random_state(state: RandomState) -> None:
    """Restore a result of `get_random_state`."""
    global _entropy_source
    python_state, numpy_state, _entropy_source = state
    random.setstate(python_state)
    np.random.set_state(numpy_state)  # noqa: NPY002


@cache
def install_entropy_hooks() -> None:
    """Make `SeedSequence` and `random.Random` take their default seed from `_draw_entropy`."""

    # `random.seed` is bound at import and numba recognizes it by identity, so it cannot be
    # replaced. It calls `super().seed`, which a new base class intercepts.
    class SeededRandom(random.Random.__base__):  # type: ignore[name-defined,misc]
        __slots__ = ()

        def seed(self, value: object = None) -> None:
            super().seed(_draw_entropy(256) if value is None and _entropy_source else value)

    random.Random.__bases__ = (SeededRandom,)
    vars(bit_generator)["randbits"] = _draw_entropy


def _draw_entropy(bit_count: int) -> int:
    if source := _entropy_source:
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__") in (__name__, "random"):
            frame = frame.f_back
        module = str(frame.f_globals.get("__name__"))
        if module != "tempfile":  # Temporary file names must stay unpredictable.
            return source.draw_bits(strip_private_prefixes(module), bit_count)
    return secrets.randbits(bit_count)
