"""The searches behind the lasso, LAR and subset selection."""
