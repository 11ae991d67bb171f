"""The process around a command. Most commands are short, so starting and ending is their cost."""

import gc
import os
import sys
from traceback import walk_stack

from opsql.interfaces.cli.main import main

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_LIBRARY_SETTINGS = {
    # Arrow's allocator would give back, after each segment, the pages that the next one needs.
    "MIMALLOC_PURGE_DELAY": "3000",
    # Nothing here multiplies matrices, and numpy's idle threads spin while they wait.
    "OPENBLAS_NUM_THREADS": "1",
}


class _PandasProbe:
    """pyarrow imports pandas, if it is installed, just to see. No command gives it pandas data."""

    def find_spec(self, name: str, *_: object) -> None:
        if name != "pandas":
            return
        callers = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
        # Others, such as chdb, do need it.
        if next(c for c in callers if "importlib" not in c).startswith(("opsql.", "pyarrow")):
            raise ModuleNotFoundError(name=name)


def run() -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for name, value in _LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    sys.meta_path.insert(0, _PandasProbe())
    try:
        return main()
    finally:
        # Or the interpreter would go through every module's objects on its way out.
        gc.freeze()
