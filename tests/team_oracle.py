"""Teams and headings in plain Python. It shares no code with mars_jax."""

import itertools
from fractions import Fraction

import numpy as np
import oracle

DEGREES = [270, 90, 180, 0]
WAIT = 4


class Team:
    def __init__(self, obstacles, positions, rules, counted):
        self.obstacles, self.positions, self.rules = obstacles, list(positions), rules
        self.height, self.width = rules["size"]
        self.counted, self.rovers = counted, range(len(positions))
        self.headings = [3] * len(positions)
        self.steps, self.termination = 0, "running"
        self.own, self.known = ([set() for _ in positions] for _ in range(2))
        self.learn([self.scan(i) for i in self.rovers])

    @property
    def explored(self):
        return set().union(*self.own)

    def scan(self, i, lost=()):
        count, field = self.rules["lidar_channels"], self.rules["field_of_view"] or 360
        turns = [
            (Fraction(360 * ray, count) - DEGREES[self.headings[i]]) % 360 for ray in range(count)
        ]
        rays = [ray for ray, turn in enumerate(turns) if 2 * min(turn, 360 - turn) <= field]
        place = self.obstacles, self.height, self.width, self.positions[i]
        seen = oracle.scan(*place, self.rules["lidar_range"], count, set(rays) - set(lost))
        return seen | {self.positions[i]}

    def group(self, i):
        reach, members = self.rules["radio_range"], {i}
        for _, a, b in itertools.product(self.rovers, repeat=3):
            (x, y), (u, v) = self.positions[a], self.positions[b]
            if a in members and (reach is None or (x - u) ** 2 + (y - v) ** 2 <= reach**2):
                members.add(b)
        return members

    def learn(self, scans):
        for i, seen in enumerate(scans):
            self.own[i] |= seen
            self.known[i] |= seen
        self.known = [set().union(*(self.known[j] for j in self.group(i))) for i in self.rovers]

    def move(self, actions):
        """-> the dense reward, the new cells that each saw, and who crashed."""
        if self.termination != "running":
            return 0, [0] * len(actions), [False] * len(actions)
        turns = [
            bool(self.rules["field_of_view"]) and action not in (WAIT, heading)
            for action, heading in zip(actions, self.headings, strict=True)
        ]
        targets = [
            (x, y) if turn or a == WAIT else (x + oracle.MOVES[a][0], y + oracle.MOVES[a][1])
            for (x, y), a, turn in zip(self.positions, actions, turns, strict=True)
        ]
        if self.rules["contact"] == "block":
            targets = [
                self.positions[i] if cell in self.positions or cell in targets[:i] else cell
                for i, cell in enumerate(targets)
            ]
        crashes = [self.crash(cell) for cell in targets]
        crashed, before = [bool(crash) for crash in crashes], self.explored
        penalties = [self.rules[f"{crash}_reward"] for crash in crashes if crash]
        if penalties and self.rules["crash"] == "end":
            self.termination = next(filter(None, crashes))
            return penalties[0], [0] * len(actions), crashed
        for i in self.rovers:
            if not crashed[i]:
                self.positions[i] = targets[i]
                self.headings[i] = actions[i] if turns[i] else self.headings[i]
        lost = range(self.rules["lidar_channels"]) if self.rules["ray_dropout"] else ()
        scans = [set() if crashed[i] else self.scan(i, lost) for i in self.rovers]
        self.learn(scans)
        self.steps += 1
        each = [len(seen & self.counted - before) for seen in scans]
        if 100 * len(self.explored & self.counted) >= 95 * len(self.counted) and not all(crashed):
            self.termination = "exploration_complete"
            return 400, each, crashed
        if self.steps >= self.rules["max_steps"]:
            self.termination = "max_steps"
        new = len(self.explored & self.counted - before)
        return new + (sum(penalties) if penalties else -0.2), each, crashed

    def crash(self, cell):
        if not (0 <= cell[0] < self.width and 0 <= cell[1] < self.height):
            return "out_of_bounds"
        return "collision" if cell in self.obstacles else None

    def observe(self, i, shape):
        """On a grid of this shape, padding included."""
        grid = np.full(shape, 4 if self.rules["aperture_size"] > 0 else 2, np.uint8)
        grid[: self.height, : self.width] = 0
        for x, y in self.known[i]:
            grid[y, x] = 2 if (x, y) in self.obstacles else 1
        for j in self.group(i):
            grid[self.positions[j][::-1]] = 5
        (x, y), side = self.positions[i], self.rules["aperture_size"]
        grid[y, x] = 6 + self.headings[i] if self.rules["field_of_view"] else 3
        if side < 0:
            return grid
        return np.pad(grid, side // 2, constant_values=4)[y : y + side, x : x + side]

    def measures(self):
        explored = self.explored & self.counted
        twice = [cell for cell in explored if sum(cell in own for own in self.own) > 1]
        shares = [len(own & explored) / len(explored) for own in self.own]
        return len(twice) / len(explored), np.std(shares)
