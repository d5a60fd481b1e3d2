"""Simulating a node at its pins."""
