"""The list of methods. A new one is added to `AnyMethod`, and nowhere else."""

from typing import get_args

from leastwise.engine.additive.method import Additive
from leastwise.engine.kernel.method import Blend, Kernel
from leastwise.engine.linear.lar import Lar
from leastwise.engine.linear.lasso import Lasso
from leastwise.engine.linear.ols import Ols
from leastwise.engine.linear.pcr import Pcr
from leastwise.engine.linear.ridge import Ridge
from leastwise.engine.linear.stagewise import Stagewise
from leastwise.engine.linear.subset import Subset
from leastwise.engine.local.lwlr import Lwlr
from leastwise.engine.method import Method

__all__ = ["METHODS", "AnyMethod", "Method"]

# Simplest first: when methods predict equally well, the earlier one wins.
AnyMethod = Ols | Ridge | Lasso | Subset | Lar | Pcr | Stagewise | Lwlr | Additive | Blend | Kernel

METHODS: dict[str, type[Method]] = {
    method.model_fields["method"].default: method for method in get_args(AnyMethod)
}
