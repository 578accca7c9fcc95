"""Labelled data: files, preparation, designs and descriptive statistics."""

from ogive.data.dataset import Data

__all__ = ["Data"]
