"""A tree's nodes, and the cross-validation that pruned it."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.inference.estimates import Estimates
from ogive.inference.fit import Own, Quantity
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.post.analysed import Analysed, estimates
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.table import Table
from ogive.variables.block import Block
lazy from ogive.fitting.trees.fit import TreeFit
lazy from ogive.tables.plots import trees


def _tree(fit: ModelFit) -> TreeFit:
    if fit.tree is None:
        raise UnsupportedError(f"{fit.wording.model} has no nodes to show or prune. og.tree grows them.")
    return fit.tree


def _node_means(fit: ModelFit) -> Quantity:
    """A node's mean is that of its leaves, whose shares are estimates too."""
    tree = _tree(fit)
    root, (count, size) = tree.grown.root, tree.means.shape
    nodes, position = list(root.walk()), {leaf: i for i, leaf in enumerate(root.leaves)}
    holds = np.zeros((len(nodes), size))
    for row, node in zip(holds, nodes):
        row[[position[leaf] for leaf in node.leaves]] = 1
    weights = holds @ tree.weights
    with np.errstate(all="ignore"):
        shares = holds * tree.weights / weights[:, None]
        means = tree.means @ shares.T
        moves = holds * (tree.means[:, None, :] - means[:, :, None]) / weights[:, None]

    def influence(block: Block) -> RowVectors:
        return RowVectors(size, [Piece(root.matrix(block.columns), 1.0)])

    keys = {"term": [node.rule() for node in nodes] * count}
    if tree.target.categories:
        keys["outcome"] = [name for name in tree.target.categories for _ in nodes]
    extras = {"n": holds @ tree.by_leaf(lambda block: [block.copies])[0], "share": weights / weights[0]}
    extras |= {
        "depth": np.array([node.depth for node in nodes]),
        "leaf": np.array([not n.children for n in nodes]),
    }
    return Quantity(
        keys,
        means.ravel(),
        np.kron(np.eye(count), shares),
        Own(influence, np.nan_to_num(moves).reshape(-1, size)),
        ["logit" if tree.target.classifies and 0 < p < 1 else "identity" for p in means.ravel()],
        extras={name: np.tile(values, count).astype(float) for name, values in extras.items()},
    )


def nodes(model: Analysed, *, level: float = 0.95) -> Estimates:
    """A tree's nodes from the root down: each one's rule (`term`), `depth`, `leaf`, `n`, `share` and mean.

    `.plot()` draws the tree.

    Args:
        level: Of the intervals.
    """
    tree = _tree(model.analysis.fit)
    root, labels = tree.grown.root, {}
    drawing = {root: ("", "")}  # the lines before a node's text, and before its descendants'
    for node in root.walk():
        own, below = drawing[node]
        drawing |= {
            c: (below + a, below + b)
            for c, a, b in zip(node.children, ("├─\xa0", "└─\xa0"), ("│\xa0\xa0", "\xa0" * 3))
        }
        labels[node.rule()] = TermLabel(own + (node.last.text(labelled=True) if node.last else "All"))

    def picture(table: Table, *, ax: Any = None) -> Any:
        return trees.tree(
            table, [node.last.text(labelled=True) if node.last else "" for node in root.walk()], ax
        )

    several = bool(tree.target.categories)
    table = estimates(
        model,
        model.analysis.estimate(_node_means),
        tree.title,
        level=level,
        headings={"estimate": tree.wording.coefficient},
        terms=labels,
        shown=["estimate"] if several else ["n", "share", "estimate", "std_error", "conf_low", "conf_high"],
        across="outcome" if several else None,
        picture=picture,
    )
    whole = pl.col("n", "depth").round().cast(pl.Int64), pl.col("leaf").cast(pl.Boolean)
    return replace(table, frame=table.frame.with_columns(*whole).drop("statistic", "p_value"))


def pruning(model: Analysed) -> Table:
    """The trees that cross-validation chose among: `leaves`, `error` relative to the root's, and `chosen`.

    `std_error` is that of the difference from the best tree. `.plot()` draws the error against the size.
    """
    tree = _tree(model.analysis.fit)
    path = tree.grown.path
    chosen = np.arange(len(path.leaves)) == path.chosen

    def picture(table: Table, *, ax: Any = None) -> Any:
        return trees.pruning(table, ax)

    return Table(
        frame=pl.DataFrame(
            {"leaves": path.leaves, "error": path.error, "std_error": path.std_error, "chosen": chosen}
        ),
        keys=["leaves"],
        stats=tree.counts,
        title=f"Pruning: {tree.title}",
        labels=Labels(columns={"error": "Cross-validated error", "std_error": "SE of gap to the best"}),
        notes=[
            "The error is the mean squared error in the rows held out, over that of the root.",
            tree.grown.note,
        ],
        picture=picture,
    )
