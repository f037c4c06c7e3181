from leastwise.models.options.sent import SentOptions, fields_of, invalid

__all__ = ["SentOptions", "fields_of", "invalid"]
