"""The names that callers outside the engine have yet to leave."""

from leastwise.engine.arrays import Floats
from leastwise.engine.response.links import LARGEST_LOG, LINKS, Transform
from leastwise.engine.response.response import Response

__all__ = ["LARGEST_LOG", "BackTransform", "Transform"]


def BackTransform(name: str, knots: Floats, corrections: Floats) -> Response:
    return Response(LINKS[name], knots, corrections)
