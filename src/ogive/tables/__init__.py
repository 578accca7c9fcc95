"""Results as tables: one layout model, its writers, and plots."""

from ogive.tables.beside import table
from ogive.tables.table import Table

__all__ = ["Table", "table"]
