"""Formulas such as `log(price) ~ log(carat) * cut`, which are parsed and never run as code."""
