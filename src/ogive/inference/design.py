"""A survey design."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Design:
    weights: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return list(self.weights)

    def renamed(self, names: Mapping[str, str]) -> Design:
        return Design(tuple(names.get(name, name) for name in self.weights))
