"""`cached_property` as Python 3.12 has it.

In 3.11 all instances of a class share one lock, so a small fit would wait for a large one's pass
over its rows. A pydantic model accepts only the standard one.
"""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value


__all__ = ["cached_property"]
