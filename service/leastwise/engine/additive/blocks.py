"""Blocks of columns, each a main effect's or a pair's, and the priors on their coefficients.

A coefficient's prior variance, in units of the noise's, is a sum of variance components, each
times its shape at that column. `mixed` estimates the components. Those that blocks share let
features borrow strength from one another; a block's own let it stand out.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from leastwise.core.caching import cached_property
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
_OWN, _SHARED = False, True
_KNEE = 4.0  # the frequency up to which a curve of a few even waves has its variance


@dataclass(frozen=True, eq=False)
class TensorBlock:
    """Columns of the model matrix, each the product of one function from each basis.

    In a block that is `by_level`, each level of the first basis has its own copy of every column,
    as in a random slope, and `functions` has rows for the other bases alone.
    """

    bases: tuple[Basis, ...]
    functions: Indices  # bases × columns
    components: tuple[Component, ...]
    shapes: Floats  # components × columns
    by_level: bool = False

    @property
    def width(self) -> int:
        return self.functions.shape[1]

    @property
    def name(self) -> BlockName:
        return name_of(*self.bases)

    @cached_property
    def factors(self) -> list[tuple[Basis, Indices]]:
        """Each basis whose functions are multiplied, with the function for each column."""
        return [(b, self.functions[row]) for row, b in enumerate(self.bases[self.by_level :])]

    @cached_property
    def mean_squares(self) -> Floats:
        """Each column's mean square over the rows, as if its factors were independent."""
        squares = np.ones(self.width)
        for basis, functions in self.factors:
            squares *= basis.mean_squares[functions]
        return squares

    def prior_variances(self, components: VarianceComponents) -> Floats:
        return np.array([components[name] for name in self.components]).dot(self.shapes)

    def only(self, columns: Mask) -> "TensorBlock":
        """Return a block of the marked columns."""
        functions, shapes = self.functions.compress(columns, 1), self.shapes.compress(columns, 1)
        return TensorBlock(self.bases, functions, self.components, shapes, self.by_level)

    def tabulated(self, coefficients: Floats) -> Floats:
        """Return the value at each slot or cell. By level, `coefficients` has a row for each."""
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


def main_block(basis: Basis) -> TensorBlock:
    """Make the block of a main effect."""
    own, frequencies = name_of(basis), tuple(basis.frequencies.tolist())
    names, shapes = _main_shapes(frequencies, is_curve=basis.kind != "levels")
    components = tuple((() if is_shared else own, name) for name, is_shared in names)
    return TensorBlock((basis,), np.arange(len(frequencies))[None], components, shapes)


@lru_cache(maxsize=256)
def _main_shapes(
    of_functions: tuple[float, ...], *, is_curve: bool
) -> tuple[list[tuple[str, bool]], Floats]:
    """Return the components for these frequencies, each with whether it is shared, and shapes."""
    frequencies = np.array(of_functions)
    waves = frequencies > 0
    slowness = waves / np.maximum(frequencies, 1)
    if is_curve:
        # A shape's divisor sets where it starts: the wigglier ones must earn their variance.
        shapes = {
            ("straight", _OWN): frequencies == STRAIGHT,
            ("straight", _SHARED): frequencies == STRAIGHT,
            ("smooth", _OWN): slowness**4,
            ("waves", _OWN): waves / (1 + (frequencies / _KNEE) ** 10) / 40,
            ("rough", _OWN): slowness**2 / 3,
            ("jagged", _OWN): waves / len(waves) / 10,
            ("smooth", _SHARED): slowness**3,
            ("missing", _OWN): frequencies == MISSING,
        }
    else:
        are_few = len(waves) <= constants.FEW_LEVELS
        shapes = {("levels", _OWN): slowness, ("levels", _SHARED): slowness * are_few}
    names = [name for name, shape in shapes.items() if shape.any()]
    return names, np.array([shapes[name] for name in names], float)


def pair_shapes(first: Floats, second: Floats) -> Floats:
    """Return two priors for products of functions with these frequencies.

    One favours a product of two gentle curves, and one a surface that is isotropically rough.
    """
    first, second = np.maximum(first, 1), np.maximum(second, 1)
    return np.array([(first * second) ** -3.0, ((first**2 + second**2) / 2) ** -1.25])


def _pair_components(first: Basis, second: Basis) -> tuple[Component, ...]:
    return (name_of(first, second), "product"), (name_of(first, second), "surface")


def pair_block(first: Basis, second: Basis, width: int) -> TensorBlock:
    """Make a tensor product, cut to the `width` columns with the most prior variance."""
    functions = np.indices((len(first.frequencies), len(second.frequencies))).reshape(2, -1)
    shapes = pair_shapes(first.frequencies[functions[0]], second.frequencies[functions[1]])
    block = TensorBlock((first, second), functions, _pair_components(first, second), shapes)
    promise = np.round(np.log(block.mean_squares * shapes.sum(axis=0) + 1e-300), 6)
    return block.only(np.argsort(np.argsort(-promise, kind="stable")) < width)


def level_block(levels: Basis) -> TensorBlock:
    """Make a random intercept for each of very many levels."""
    components = ((name_of(levels), "levels"),)
    return TensorBlock(
        (levels,), np.zeros((0, 1), np.intp), components, np.ones((1, 1)), by_level=True
    )


def level_curves_block(levels: Basis, other: Basis, width: int) -> TensorBlock:
    """Make a gentle random curve in `other` for each of very many levels."""
    frequencies = np.maximum(other.frequencies[:width], 1)
    functions, shapes = np.arange(len(frequencies))[None], frequencies ** np.array([[-4.0], [-2.0]])
    return TensorBlock(
        (levels, other), functions, _pair_components(levels, other), shapes, by_level=True
    )
