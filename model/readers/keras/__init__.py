"""Keras and QKeras files, read with h5py and JSON. Nothing in them is executed."""
