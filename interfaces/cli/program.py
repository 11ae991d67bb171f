"""The process around a command. Most commands are short, so starting and ending is their cost."""

import gc
import sys

from opsql.interfaces.cli.main import main

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _PandasProbe:
    """pyarrow imports pandas, if it is installed, just to see. No command gives it pandas data."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            sys.meta_path.remove(self)
            raise ModuleNotFoundError(name=name)


def run() -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.meta_path.insert(0, _PandasProbe())
    try:
        return main()
    finally:
        # Or the interpreter would go through every module's objects on its way out.
        gc.freeze()
