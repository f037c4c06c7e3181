"""A typed client of the service, on httpx."""

from leastwise.client.client import Client
from leastwise.client.transfer import ServiceError

__all__ = ["Client", "ServiceError"]
