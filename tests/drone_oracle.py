"""The rules of MarsWaypoints-Drones-v0 in plain Python, one cell at a time."""

import functools
import itertools
import math

import numpy as np
from waypoint_oracle import line

STEPS = sorted(
    ((10 * x, 10 * y) for y, x in itertools.product(range(-2, 3), repeat=2) if x or y),
    key=lambda step: math.hypot(*step),
)


@functools.cache
def offsets(dx, dy):
    return list(line((0, 0), (dx, dy)))


class Drones:
    def __init__(self, walls, origin, starts, field_of_view, lidar_range_m=10):
        self.walls, self.view, self.reach = walls, field_of_view, lidar_range_m / 0.4
        self.seen = np.zeros_like(walls)
        self.positions = list(map(tuple, starts))
        self.headings = [270] * len(starts)
        self.paths = [0] * len(starts)
        self.scan(origin, 0, 360)
        for start in starts:
            self.scan(start, 270, self.view)

    def is_on_map(self, x, y):
        return 0 <= y < len(self.walls) and 0 <= x < len(self.walls[0])

    def is_known_free(self, x, y):
        return self.is_on_map(x, y) and self.seen[y, x] and not self.walls[y, x]

    def scan(self, place, heading, view):
        x, y = place
        ends = set()
        for half in range(2 * view + 1):
            angle = math.radians(heading - view / 2 + half / 2)
            end = x + self.reach * math.cos(angle), y + self.reach * math.sin(angle)
            ends.add((round(round(end[0], 9)) - x, round(round(end[1], 9)) - y))
        for end in ends:
            for dx, dy in offsets(*end):
                if not self.is_on_map(x + dx, y + dy):
                    break
                self.seen[y + dy, x + dx] = True
                if self.walls[y + dy, x + dx]:
                    break

    def moves(self, place):
        """A node or None for each slot."""

        def is_clear(start, end):
            return all(self.is_known_free(*cell) for cell in [*line(start, end), end])

        ends = [(place[0] + dx, place[1] + dy) for dx, dy in STEPS]
        return [end if is_clear(place, end) or is_clear(end, place) else None for end in ends]

    def step(self, slots, faces):
        """Returns how many rovers lost the node that they chose."""
        slotted = [self.moves(place) for place in self.positions]
        offered = [[end for end in moves if end] for moves in slotted]
        ends = [
            moves[slot] or next(iter(on_offer), place)
            for moves, on_offer, slot, place in zip(
                slotted, offered, slots, self.positions, strict=True
            )
        ]
        claimed = []
        losers = 0
        for i in sorted(range(len(ends)), key=lambda i: math.dist(self.positions[i], ends[i])):
            left = [end for end in offered[i] if end not in claimed]
            losers += ends[i] in claimed
            nearness = functools.partial(math.dist, ends[i])
            ends[i] = min(left, key=nearness, default=self.positions[i])
            claimed.append(ends[i])
        for i, end in enumerate(ends):
            self.drive(i, end, faces[i])
        return losers

    def drive(self, rover, end, face):
        start, heading = self.positions[rover], self.headings[rover]
        metres = 0.4 * math.dist(start, end)
        turn = face - heading
        if abs(turn) > 180:
            turn -= math.copysign(360, turn)
        turn = max(-35 * metres, min(turn, 35 * metres))
        for sixth in range(1, 7):
            place = [round(a + (b - a) * sixth / 6) for a, b in zip(start, end, strict=True)]
            self.scan(place, heading + turn * sixth / 6, self.view)
        self.positions[rover] = end
        self.headings[rover] = (heading + turn) % 360
        self.paths[rover] += metres

    @property
    def is_won(self):
        return 100 * (self.seen & ~self.walls).sum() > 99 * (~self.walls).sum()
