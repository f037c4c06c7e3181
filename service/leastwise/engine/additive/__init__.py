"""The additive model: ridge regression on local basis functions, with learned penalties."""
