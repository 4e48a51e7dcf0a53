"""Checks of the vectors and measures of speed, for `validate` and `bench`."""
