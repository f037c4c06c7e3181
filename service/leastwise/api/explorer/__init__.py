"""The API explorer at /docs: Swagger UI, from this service's own files."""
