"""hls4ml projects and their reports."""
