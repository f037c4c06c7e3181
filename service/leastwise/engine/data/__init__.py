"""Training data: rows of terms, their batches, and their mergeable summary."""
