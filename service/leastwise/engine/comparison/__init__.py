"""Studies of methods: their ranking, the choice of `auto`, and bias and variance."""
