"""`sedgen sweep`: speed, area and quality over foldings and bit widths."""
