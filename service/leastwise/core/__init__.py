"""What every part uses: errors, a request's budget, batches of data and the settings."""
