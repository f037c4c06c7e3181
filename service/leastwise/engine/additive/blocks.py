"""Blocks of columns, each a feature's or a pair's, and the priors on their coefficients.

A coefficient's prior variance, in units of the noise's, is a sum over components of the
component's strength times its shape at that column. Strengths are learned in `evidence`. Shared
components let features borrow strength from one another; a block's own let it stand out.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.engine.additive.axes import AxisName
from leastwise.engine.additive.bases import MISSING, STRAIGHT, Basis
from leastwise.engine.arrays import Floats, Indices, Mask

BlockName = tuple[AxisName, ...]
# A component's name: the features that it belongs to, if any, and what it describes.
Component = tuple[BlockName, str]
Strengths = dict[Component, float]

# A category with more levels than this does not share a prior with the others.
FEW_LEVELS = 30
_KNEE = 4.0  # the frequency up to which a curve of a few even waves has its variance
# The components that bend a curve or a surface.
BENDS = ("smooth", "waves", "rough", "jagged", "product", "surface")


@dataclass(frozen=True, eq=False)
class Block:
    """Each column is the product of one function from each basis.

    In a block that is `by_level`, each level of the first basis has its own copy of every column,
    and `functions` has rows for the other bases alone.
    """

    bases: tuple[Basis, ...]
    functions: Indices  # bases × columns
    shapes: dict[Component, Floats]
    by_level: bool = False

    @property
    def width(self) -> int:
        return self.functions.shape[1]

    @property
    def name(self) -> BlockName:
        return name_of(*self.bases)

    @property
    def factors(self) -> list[tuple[Basis, Indices]]:
        """Each basis whose functions are multiplied, with the function for each column."""
        return list(zip(self.bases[self.by_level :], self.functions, strict=True))

    def variances(self, strengths: Strengths) -> Floats:
        return sum((strengths[c] * shape for c, shape in self.shapes.items()), np.zeros(self.width))

    def squares(self) -> Floats:
        """About each column's mean square over the rows."""
        squares = np.ones(self.width)
        for basis, functions in self.factors:
            squares *= basis.squares[functions]
        return squares

    def only(self, columns: Mask) -> "Block":
        shapes = {component: shape[columns] for component, shape in self.shapes.items()}
        return replace(self, functions=self.functions[:, columns], shapes=shapes)


def name_of(*bases: Basis) -> BlockName:
    return tuple(basis.axis.name for basis in bases)


def feature_block(basis: Basis) -> Block:
    own, frequencies = name_of(basis), basis.frequencies
    waves = frequencies > 0
    slowness = np.divide(1, frequencies, out=np.zeros(len(waves)), where=waves)
    if basis.kind == "levels":
        shapes = {(own, "levels"): slowness, ((), "levels"): slowness * (len(waves) <= FEW_LEVELS)}
    else:
        # A shape's divisor sets where it starts: the wigglier ones must earn their strength.
        straight, missing = 1.0 * (frequencies == STRAIGHT), 1.0 * (frequencies == MISSING)
        shapes = {
            (own, "straight"): straight,
            ((), "straight"): straight,
            (own, "smooth"): slowness**4,
            (own, "waves"): waves / (1 + (frequencies / _KNEE) ** 10) / 40,
            (own, "rough"): slowness**2 / 3,
            (own, "jagged"): waves / len(waves) / 10,
            ((), "smooth"): slowness**3,
            (own, "missing"): missing,
        }
    shapes = {component: shape for component, shape in shapes.items() if shape.any()}
    return Block((basis,), np.arange(len(frequencies))[None], shapes)


def pair_shapes(first: Floats, second: Floats) -> dict[str, Floats]:
    """For products of functions with these frequencies: a prior that favours a product of two
    gentle curves, and one that favours a surface that is equally rough in every direction."""
    first, second = np.maximum(first, 1), np.maximum(second, 1)
    return {"product": (first * second) ** -3.0, "surface": ((first**2 + second**2) / 2) ** -1.25}


def pair_block(first: Basis, second: Basis, width: int) -> Block:
    functions = np.indices((len(first.frequencies), len(second.frequencies))).reshape(2, -1)
    shapes = pair_shapes(first.frequencies[functions[0]], second.frequencies[functions[1]])
    own = name_of(first, second)
    block = Block((first, second), functions, {(own, key): s for key, s in shapes.items()})
    promise = np.round(np.log(block.squares() * sum(shapes.values()) + 1e-300), 6)
    return block.only(np.argsort(np.argsort(-promise, kind="stable")) < width)


def level_block(levels: Basis) -> Block:
    """One effect for each of very many levels."""
    shapes = {(name_of(levels), "levels"): np.ones(1)}
    return Block((levels,), np.zeros((0, 1), np.intp), shapes, by_level=True)


def level_curves_block(levels: Basis, other: Basis, width: int) -> Block:
    """A gentle curve for each of very many levels."""
    frequencies, own = np.maximum(other.frequencies[:width], 1), name_of(levels, other)
    shapes = {(own, "product"): frequencies**-4.0, (own, "surface"): frequencies**-2.0}
    return Block((levels, other), np.arange(len(frequencies))[None], shapes, by_level=True)
