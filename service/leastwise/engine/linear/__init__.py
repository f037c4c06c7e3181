"""The linear methods, which all work from the summary of the rows."""
