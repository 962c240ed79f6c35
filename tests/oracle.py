"""The hosted rules in plain Python, sample by sample. It shares no code with mars_jax."""

import math

import numpy as np

MOVES = [(0, -1), (0, 1), (-1, 0), (1, 0)]


def terrain(seed, height, width, count, smallest, largest):
    """The set of (x, y) obstacle cells."""
    stream = np.random.RandomState(seed)
    cells = set()
    for _ in range(count):
        left = stream.randint(1, max(2, width - 1))
        top = stream.randint(1, max(2, height - 1))
        tall = stream.randint(smallest, largest + 1)
        wide = stream.randint(smallest, largest + 1)
        for y in range(top, min(top + tall, height)):
            cells.update((x, y) for x in range(left, min(left + wide, width)))
    return cells


def scan(obstacles, height, width, position, reach, rays, chosen=None):
    """The set of (x, y) cells in sight, along all the rays or the chosen ones."""
    seen = set()
    for ray in range(rays) if chosen is None else chosen:
        angle = 2 * math.pi * ray / rays
        cos, sin = math.cos(angle), math.sin(angle)
        for sample in range(15 * reach + 1):
            distance = sample / 15
            x, y = position[0] + round(distance * cos), position[1] + round(distance * sin)
            if not (0 <= x < width and 0 <= y < height):
                break
            seen.add((x, y))
            if (x, y) in obstacles:
                break
    return seen


class Episode:
    def __init__(self, obstacles, height, width, reach, rays, max_steps, position=(0, 0)):
        self.obstacles, self.height, self.width = obstacles, height, width
        self.reach, self.rays, self.max_steps = reach, rays, max_steps
        self.position, self.steps, self.termination = position, 0, None
        self.explored = self.scan()

    def scan(self):
        return scan(self.obstacles, self.height, self.width, self.position, self.reach, self.rays)

    def target(self, action):
        return self.position[0] + MOVES[action][0], self.position[1] + MOVES[action][1]

    def crash(self, action):
        x, y = self.target(action)
        if not (0 <= x < self.width and 0 <= y < self.height):
            return "out_of_bounds"
        return "collision" if (x, y) in self.obstacles else None

    def move(self, action):
        """Make the move and return its reward."""
        if self.termination:
            return 0.0
        if crash := self.crash(action):
            self.termination = crash
            return -400.0
        self.position = self.target(action)
        self.steps += 1
        new = self.scan() - self.explored
        self.explored |= new
        if 100 * len(self.explored) >= 95 * self.height * self.width:
            self.termination = "exploration_complete"
            return 400.0
        if self.steps >= self.max_steps:
            self.termination = "max_steps"
        return len(new) - 0.2

    def observe(self):
        grid = np.zeros((self.height, self.width), np.uint8)
        for x, y in self.explored:
            grid[y, x] = 2 if (x, y) in self.obstacles else 1
        grid[self.position[1], self.position[0]] = 3
        return grid
