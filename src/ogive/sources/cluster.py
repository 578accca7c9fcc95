"""Blocks that live in Dask's partitions. Functions travel to them, and only their results come back."""

import copyreg
import operator
import pickle
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
lazy import cloudpickle
lazy import dask
lazy from dask import delayed

from ogive.errors import DataError
from ogive.sources.parts import footprint, spread
from ogive.sources.progress import track
from ogive.sources.source import Source, add

# A function travels with the globals that it names, which may be lazy imports that have not been used yet.
copyreg.pickle(types.LazyImportType, lambda name: (operator.getitem, ([name.resolve()], 0)))

_AT_ONCE = 16  # partitions whose results are fetched together


def active_client() -> Any:
    """The `distributed.Client` in use. With none, Dask's own threads do the work."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


@dataclass(frozen=True)
class _Result:
    """A task's value, or its error: returned, not raised, to tell it from a fault in the frame."""

    value: Any = None
    error: Exception | None = None

    def __sizeof__(self) -> int:
        """Workers go by this when they move results to disk."""
        return footprint(self.value)


def _run(job: bytes, position: int, part: Any) -> _Result:
    if isinstance(part, _Result) and part.error:
        return part
    try:
        with np.errstate(all="ignore"):  # as on local threads: the solver looks at the result
            return _Result(pickle.loads(job)(position, part))
    except Exception as error:
        return _Result(error=error)


def _tasks(job: Callable[[int, Any], Any], parts: Sequence[tuple[int, Any]]) -> list[Any]:
    # As bytes the job is in the graph once, and Dask does not search it for collections.
    shipped, run = delayed(cloudpickle.dumps(job), pure=False), delayed(_run, pure=False)
    return [run(shipped, position, part) for position, part in parts]


def _computed(tasks: list[Any]) -> Iterator[_Result]:
    client = active_client()
    futures = client.compute(tasks) if client else []
    try:
        for start in range(0, len(tasks), _AT_ONCE):
            if client:
                results, futures = client.gather(futures[:_AT_ONCE]), futures[_AT_ONCE:]
            else:
                results = dask.compute(*tasks[start : start + _AT_ONCE])
            yield from results
    except Exception as error:
        raise DataError(f"Dask could not compute the frame's partitions: {error}") from error
    finally:
        if futures and client.status == "running":
            client.cancel(futures)


def run_on[T](parts: Sequence[tuple[int, Any]], job: Callable[[int, Any], T]) -> Iterator[T]:
    """The job's result for each numbered partition: in their order, whichever worker finishes first."""
    for result in track(_computed(_tasks(job, parts)), "Reading the partitions", len(parts)):
        if result.error:
            raise result.error
        yield result.value


@dataclass(frozen=True, eq=False)
class ClusterSource[B](Source[B]):
    parts: Sequence[tuple[int, Any]]  # each partition's position, and its Delayed
    read: Callable[[int, Any], Iterator[B]]  # a partition's blocks
    size: int  # in bytes, were they kept along with what a model derives from them
    # For blocks kept on a cluster: its client, and how to make them again once that is closed.
    kept: tuple[Any, ClusterSource[B]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A function that captures a source by accident must not carry its rows along."""
        return {}

    def _live(self) -> ClusterSource[B]:
        return self if self.kept is None or self.kept[0] is active_client() else self.kept[1]

    def each[T](self, function: Callable[[B], T]) -> Iterator[T]:
        source = self._live()
        read = source.read
        for results in run_on(source.parts, lambda *part: list(map(function, read(*part)))):
            yield from results

    def sum[T](self, function: Callable[[B], T]) -> T:
        source = self._live()
        read = source.read
        total: T = reduce(add, run_on(source.parts, lambda *part: reduce(add, map(function, read(*part)))))
        return total

    def map[T](self, function: Callable[[B], T]) -> ClusterSource[T]:
        read = self.read
        kept = None if self.kept is None else (self.kept[0], self.kept[1].map(function))
        return ClusterSource(self.parts, lambda *part: map(function, read(*part)), self.size, kept)

    def keep(self) -> ClusterSource[B]:
        if (client := active_client()) is None:
            return self
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        if self.size > sum(worker["memory_limit"] or np.inf for worker in workers) / 2:
            return self
        source = self._live()
        read = source.read
        # The scheduler remembers how each was made, and makes it again if its worker dies.
        held = client.persist(_tasks(lambda *part: list(read(*part)), source.parts))
        parts = [(position, part) for (position, _), part in zip(source.parts, held)]
        recipe = self.kept[1] if self.kept else self
        return ClusterSource(parts, lambda _, part: iter(part.value), self.size, (client, recipe))

    def pilot(self) -> ClusterSource[B] | None:
        source = self._live()
        if (positions := spread(len(source.parts))) is None:
            return None
        return replace(source, parts=[source.parts[i] for i in positions], kept=None)
