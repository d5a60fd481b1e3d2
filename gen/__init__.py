"""Planning, assembly, synthesis, sweeps, the command line and the Python API."""
