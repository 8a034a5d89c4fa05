"""One module for each vendor: its base, what is installed on it, and its devices."""

from imagegen.families.stacks import resolve
from imagegen.families.table import FAMILIES

__all__ = ["FAMILIES", "resolve"]
