"""The planners of the waypoint games. Each reads the `Graph` of the known map, and nothing else."""
