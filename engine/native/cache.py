"""numba's disk cache, safe for parallel first runs and loading without its compiler."""

import hashlib
import os
import pickle
from contextlib import suppress
from importlib import import_module
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.runtime import rtsys


class _Files(IndexDataCacheFile):  # type: ignore[misc]
    """The cache's files, each named for its signature and processor.

    numba numbers them through an index, so two processes that compile at once can swap each other's code.
    Nothing here goes stale, because the function's own name holds a digest of all that it reaches.
    """

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # absent, or cut short by a crash
            return self._load_data(self._name_of(key))

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk need not stop the run
            self._save_data(self._name_of(key), data)

    def has(self, key: Any) -> bool:
        return os.path.exists(self._data_path(self._name_of(key)))

    def _name_of(self, key: Any) -> str:
        return str(self._data_name(int(hashlib.sha256(repr(key).encode()).hexdigest()[:15], 16)))


class _QuickCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, source_stamp=None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load cached code without importing all that numba can compile, which takes half a second.

        Cached code needs only the symbols that it links to: those of the runtime and of hashing.
        """
        rtsys.initialize(context)
        import_module("numba.cpython.hashing")
        return self._load_overload(signature, context)


def disk_cache(function: Any) -> Any:
    """The cache for a function. It keeps nothing if numba has no folder that it can write to."""
    try:
        return _QuickCache(function)
    except RuntimeError as error:
        if "cannot cache" not in str(error):
            raise
        return NullCache()


def lacks(cache: Any, signature: Any, context: Any) -> bool:
    """Whether the cache could keep the code for this signature, and does not yet."""
    is_real = isinstance(cache, _QuickCache)
    return is_real and not cache._cache_file.has(cache._index_key(signature, context.codegen()))
