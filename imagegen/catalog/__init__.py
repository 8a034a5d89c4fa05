"""What is known about vendors' versions: data files with their sources, and typed look-ups."""

from imagegen.catalog.load import FILE_NAME, load_catalog
from imagegen.catalog.tables import Catalog

__all__ = ["FILE_NAME", "Catalog", "load_catalog"]
