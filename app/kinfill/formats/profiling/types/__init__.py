"""The inference of each type of column."""
