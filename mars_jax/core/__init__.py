"""The pure, jittable game. It knows no variant, no file and no RL interface."""
