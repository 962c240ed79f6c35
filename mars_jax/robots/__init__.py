"""Planning on the map that a robot's SLAM gives it, with the graph and planners of the game."""
