"""The default network for teams and cameras on waypoints, and what it reads."""
