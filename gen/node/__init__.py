"""Nodes: a detector with its microphone, front end, alarm and UART, on a board."""
