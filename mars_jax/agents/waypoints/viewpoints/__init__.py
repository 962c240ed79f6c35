"""How `scout` explores a building: it lists a few viewpoints, measures them, and picks one."""
