"""A typed client of the service, on httpx."""

from leastwise.client.client import Client, ServiceError

__all__ = ["Client", "ServiceError"]
