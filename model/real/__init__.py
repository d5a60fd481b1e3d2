"""Networks on real values, as frameworks define them, and their one lowering to the integer graph."""
