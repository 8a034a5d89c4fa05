"""Parse, call, print."""

from imagegen.cli.app import main

__all__ = ["main"]
