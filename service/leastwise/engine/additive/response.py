from leastwise.engine.response.response import NO_LIMIT, Response

__all__ = ["NO_LIMIT", "Response"]
