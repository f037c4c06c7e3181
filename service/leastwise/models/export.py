from leastwise.export import SQL_TYPE, ExportOptions, export

__all__ = ["SQL_TYPE", "ExportOptions", "export"]
