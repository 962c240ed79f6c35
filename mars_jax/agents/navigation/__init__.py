"""What planners share: reading a map, finding paths on it, and driving along them."""
