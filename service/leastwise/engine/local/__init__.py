"""Locally weighted regression (Cleveland and Devlin 1988) with a Gaussian kernel."""
