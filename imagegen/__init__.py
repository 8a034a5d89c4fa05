"""One version matrix becomes checked, built and verified training images. The Python API is `imagegen.api`."""

# The launcher shares this package and has to start fast, so nothing else is imported here.
from imagegen.version import __version__

__all__ = ["__version__"]
