"""Models of rows in groups: one member for each group, or absorbed fixed effects."""
