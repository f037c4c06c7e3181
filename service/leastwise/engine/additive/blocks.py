"""Blocks of columns, each a main effect's or a pair's, and the priors on their coefficients.

A coefficient's prior variance, in units of the noise's, is a sum of variance components, each
times its shape at that column. `mixed` estimates the components. Those that blocks share let
features borrow strength from one another; a block's own let it stand out.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import AxisName
from leastwise.engine.additive.bases import MISSING, STRAIGHT, Basis
from leastwise.engine.arrays import Floats, Indices, Mask

BlockName = tuple[AxisName, ...]
# A variance component's name: the block that it belongs to, if any, and what it describes.
Component = tuple[BlockName, str]
VarianceComponents = dict[Component, float]

# The one component of a block whose prior variances are no longer estimated. It is 1.
FIXED: Component = ((), "fixed")
_KNEE = 4.0  # the frequency up to which a curve of a few even waves has its variance


@dataclass(frozen=True, eq=False)
class Block:
    """Columns of the model matrix, each the product of one function from each basis.

    In a block that is `by_level`, each level of the first basis has its own copy of every column,
    as in a random slope, and `functions` has rows for the other bases alone.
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

    def prior_variances(self, components: VarianceComponents) -> Floats:
        return np.dot([components[name] for name in self.shapes], list(self.shapes.values()))

    def mean_squares(self) -> Floats:
        """Estimate each column's mean square over the rows, as if its factors were independent."""
        squares = np.ones(self.width)
        for basis, functions in self.factors:
            squares *= basis.mean_squares[functions]
        return squares

    def only(self, columns: Mask) -> "Block":
        shapes = {component: shape[columns] for component, shape in self.shapes.items()}
        return replace(self, functions=self.functions[:, columns], shapes=shapes)

    def tabulated(self, coefficients: Floats) -> Floats:
        """Return its value at each slot or cell. By level, `coefficients` has a row for each."""
        tables = [b.table[functions] for b, functions in self.factors if b.table is not None]
        if self.by_level:
            return coefficients @ tables[0] if tables else coefficients[:, 0]
        if len(tables) == 2:
            return tables[0].T * coefficients @ tables[1]
        if tables:
            return coefficients @ tables[0]
        return np.bincount(self.functions[0], coefficients, self.bases[0].axis.slots).astype(float)


def name_of(*bases: Basis) -> BlockName:
    return tuple(basis.axis.name for basis in bases)


def main_block(basis: Basis) -> Block:
    """Make the block of a main effect."""
    own, frequencies = name_of(basis), basis.frequencies
    waves = frequencies > 0
    slowness = waves / np.maximum(frequencies, 1)
    if basis.kind == "levels":
        is_shared = len(waves) <= constants.FEW_LEVELS
        shapes = {(own, "levels"): slowness, ((), "levels"): slowness * is_shared}
    else:
        # A shape's divisor sets where it starts: the wigglier ones must earn their variance.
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
    shapes = {component: shape for component, shape in shapes.items() if np.count_nonzero(shape)}
    return Block((basis,), np.arange(len(frequencies))[None], shapes)


def pair_shapes(first: Floats, second: Floats) -> dict[str, Floats]:
    """Return two priors for products of functions with these frequencies.

    One favours a product of two gentle curves, and one a surface that is isotropically rough.
    """
    first, second = np.maximum(first, 1), np.maximum(second, 1)
    return {"product": (first * second) ** -3.0, "surface": ((first**2 + second**2) / 2) ** -1.25}


def pair_block(first: Basis, second: Basis, width: int) -> Block:
    """Make a tensor product, cut to the `width` columns with the most prior variance."""
    functions = np.indices((len(first.frequencies), len(second.frequencies))).reshape(2, -1)
    shapes = pair_shapes(first.frequencies[functions[0]], second.frequencies[functions[1]])
    own = name_of(first, second)
    block = Block((first, second), functions, {(own, key): s for key, s in shapes.items()})
    promise = np.round(np.log(block.mean_squares() * sum(shapes.values()) + 1e-300), 6)
    return block.only(np.argsort(np.argsort(-promise, kind="stable")) < width)


def level_block(levels: Basis) -> Block:
    """Make a random intercept for each of very many levels."""
    shapes = {(name_of(levels), "levels"): np.ones(1)}
    return Block((levels,), np.zeros((0, 1), np.intp), shapes, by_level=True)


def level_curves_block(levels: Basis, other: Basis, width: int) -> Block:
    """Make a gentle random curve in `other` for each of very many levels."""
    frequencies, own = np.maximum(other.frequencies[:width], 1), name_of(levels, other)
    shapes = {(own, "product"): frequencies**-4.0, (own, "surface"): frequencies**-2.0}
    return Block((levels, other), np.arange(len(frequencies))[None], shapes, by_level=True)
