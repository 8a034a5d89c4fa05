"""An image's `imagegen/__init__.py`: takes the launcher's compiled modules from one file.

Finding and opening them one by one would add about a tenth to its start.
"""

from __future__ import annotations

import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class Pack:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self.modules: dict[str, tuple[str, bytes]] = marshal.loads(file.read())

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        source = self.modules[name][0]
        spec: ModuleSpec = type(__spec__)(name, self, origin=source)  # type: ignore[arg-type]  # no importlib
        folder, _, file = source.rpartition("/")
        spec.submodule_search_locations = [folder] if file == "__init__.py" else None
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """The default one will do."""

    def exec_module(self, module: ModuleType) -> None:
        module.__file__, code = self.modules[module.__name__]
        exec(marshal.loads(code), vars(module))


try:  # noqa: SIM105 - contextlib is slow to import
    sys.meta_path.insert(0, Pack(f"{__file__.rpartition('/')[0]}/modules.{sys.implementation.cache_tag}"))
except FileNotFoundError:
    pass  # an image built on this one has another Python
