"""Detectors: from audio to events, and how good those are."""
