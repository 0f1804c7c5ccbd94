"""Limit the threads of BLAS and OpenMP, without scanning the loaded libraries each time."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import cast

from threadpoolctl import ThreadpoolController


def limit_threads(user_api: str | None = None) -> AbstractContextManager[object]:
    """Use one thread until the context exits, in the pools of `user_api` or else in all."""
    limiter = _create_controller(len(sys.modules)).limit(limits=1, user_api=user_api)
    return cast(AbstractContextManager[object], limiter)


@lru_cache(maxsize=1)
def _create_controller(module_count: int) -> ThreadpoolController:
    """Scan the libraries, which takes 1 ms. An import may load one, and changes the cache key."""
    return ThreadpoolController()
