"""Limits that the command line and the Python API share."""

TIME_LIMIT = 3600  # seconds for each outside program
