"""One file for each method. A new one is listed in `AnyMethod`, and nowhere else."""

from typing import get_args

from leastwise.engine.method import Method
from leastwise.engine.methods.additive import Additive
from leastwise.engine.methods.lar import Lar
from leastwise.engine.methods.lasso import Lasso
from leastwise.engine.methods.lwlr import Lwlr
from leastwise.engine.methods.ols import Ols
from leastwise.engine.methods.pcr import Pcr
from leastwise.engine.methods.ridge import Ridge
from leastwise.engine.methods.stagewise import Stagewise
from leastwise.engine.methods.subset import Subset

__all__ = ["METHODS", "AnyMethod", "Method"]

# Simplest first: when methods predict equally well, the earlier one wins.
AnyMethod = Ols | Ridge | Lasso | Subset | Lar | Pcr | Stagewise | Lwlr | Additive

METHODS: dict[str, type[Method]] = {
    method.model_fields["method"].default: method for method in get_args(AnyMethod)
}
