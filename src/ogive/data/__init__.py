"""Labelled data: files, preparation, designs and descriptive statistics."""

from ogive.data.appending import append
from ogive.data.dataset import Data
from ogive.data.examples import example
from ogive.data.files.reading import read
from ogive.data.files.scanning import scan

__all__ = ["Data", "append", "example", "read", "scan"]
