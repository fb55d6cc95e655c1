"""Compares input with the training data, from counts that can be added up."""
