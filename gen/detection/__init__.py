"""Detecting and evaluating, as the command line and the Python API offer them."""
