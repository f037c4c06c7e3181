"""Finished fits: each predicts, explains, updates and records itself."""
