"""The integer graph, its readers, the golden model, audio features and training."""
