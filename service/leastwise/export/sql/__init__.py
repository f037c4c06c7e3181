"""A model as one SELECT, so that it can run where the data lives."""
