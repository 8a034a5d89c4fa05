"""Which engine to use."""

from imagegen.engine.client import Engine


def find_engine() -> Engine:
    return Engine()
