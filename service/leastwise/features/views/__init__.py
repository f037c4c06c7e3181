"""Views: which columns of a design matrix the terms make."""
