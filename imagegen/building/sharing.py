"""Who builds each shared stage. An image waits while another builds a stage of its own, then finds it in the cache."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping


class SharedStages:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._builder: dict[str, str] = {}
        self._finished: set[str] = set()
        self._failed: dict[str, str] = {}

    def claim(self, image_id: str, keys: Mapping[str, str]) -> list[str] | None:
        """The names of the stages that are now this image's to build; None if it has to wait."""
        with self.changed:
            open_stages = {name: key for name, key in keys.items() if key not in self._finished}
            if any(key in self._builder for key in open_stages.values()):
                return None
            self._builder.update(dict.fromkeys(open_stages.values(), image_id))
            return list(open_stages)

    def finish(self, keys: Iterable[str]) -> None:
        with self.changed:
            for key in keys:
                self._finished.add(key)
                self._builder.pop(key, None)
            self.changed.notify_all()

    def release(self, image_id: str, failed_key: str | None) -> None:
        with self.changed:
            self._builder = {key: owner for key, owner in self._builder.items() if owner != image_id}
            if failed_key:
                self._failed[failed_key] = image_id
            self.changed.notify_all()

    def failure(self, keys: Mapping[str, str]) -> str | None:
        """Why an image with these stages need not be tried."""
        failed = [(name, self._failed[key]) for name, key in keys.items() if key in self._failed]
        return "its {} stage is that of {}, which failed".format(*failed[0]) if failed else None
