"""Device descriptions and the Amaranth stream blocks."""
