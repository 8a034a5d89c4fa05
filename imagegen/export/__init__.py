"""The job of a matrix, written for a cluster's scheduler. A target is one module and one row of `table.TARGETS`."""

from imagegen.export.table import TARGETS, Exported, export

__all__ = ["TARGETS", "Exported", "export"]
