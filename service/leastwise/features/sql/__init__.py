"""What terms write their SQL with. Importing its modules loads sqlglot, so only an export does."""
