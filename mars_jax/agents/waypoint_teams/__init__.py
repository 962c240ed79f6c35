"""Planners for teams and cameras on waypoints. Each reads `TeamGraph`s alone."""
