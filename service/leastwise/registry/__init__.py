"""The in-memory registry of models, and the stores behind it."""
