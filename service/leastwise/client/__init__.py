"""A typed client of the service, on httpx."""

from leastwise.client.client import Client
from leastwise.client.connection import ServiceError

__all__ = ["Client", "ServiceError"]
