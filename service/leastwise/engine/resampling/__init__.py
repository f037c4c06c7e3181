"""The rows that are held out, and the errors measured on them."""
