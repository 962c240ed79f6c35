"""What follows from a known map: its frontiers, its graph and routes. It knows of no game."""
