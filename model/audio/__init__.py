"""Audio files, and the features that a network hears."""
