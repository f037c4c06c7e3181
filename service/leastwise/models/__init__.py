"""The immutable model, and what can be done with one: fit, predict, evaluate, compare, update."""
