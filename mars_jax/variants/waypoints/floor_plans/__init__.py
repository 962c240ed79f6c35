"""Terrains like real buildings. Their lengths are in tiles of `drafting.TILE_METRES`."""
