"""ARiADNE's rules in plain Python, one cell at a time."""

import math

import numpy as np


def line(start, end):
    """It holds its first cell and not its last."""
    (x, y), (last_x, last_y) = start, end
    dx, dy = abs(last_x - x), abs(last_y - y)
    error = dx - dy
    for _ in range(dx + dy):
        yield x, y
        if error > 0:
            x += 1 if last_x > x else -1
            error -= 2 * dy
        else:
            y += 1 if last_y > y else -1
            error += 2 * dx


class Dungeon:
    def __init__(self, walls, start):
        self.walls, self.start, self.position = walls, start, start
        self.seen = np.zeros_like(walls)
        self.scan()

    def scan(self):
        height, width = self.walls.shape
        angles = [math.radians(half / 2) for half in range(720)]
        for dx, dy in {(round(80 * math.cos(a)), round(80 * math.sin(a))) for a in angles}:
            in_wall = 0
            for x, y in line(self.position, (self.position[0] + dx, self.position[1] + dy)):
                if not (0 <= x < width and 0 <= y < height):
                    break
                if in_wall == 9 or (in_wall and not self.walls[y, x]):
                    break
                in_wall += self.walls[y, x]
                self.seen[y, x] = True

    def is_known_free(self, x, y):
        return self.seen[y, x] and not self.walls[y, x]

    def nodes(self):
        ys, xs = (np.linspace(0, side - 1, 30).round().astype(int) for side in self.walls.shape)
        points = [(int(x), int(y)) for y in ys for x in xs if self.is_known_free(x, y)]
        return [point for point in points if point != self.start] + [self.start]

    def moves(self, place):
        def square(node):
            return (node[0] - place[0]) ** 2 + (node[1] - place[1]) ** 2

        return {
            node
            for node in sorted(self.nodes(), key=square)[:20]
            if node not in (place, self.start)
            if all(self.is_known_free(*cell) for cell in line(place, node))
        }

    def frontiers(self):
        ranks = np.where(self.seen, 2 * self.walls, 1)  # Free, unknown, wall.
        blocks = ranks.reshape(len(ranks) // 4, 4, -1, 4).max((1, 3))
        return {
            (x, y)
            for y, x in np.argwhere(blocks == 0).tolist()
            if 2 <= (blocks[max(0, y - 1) : y + 2, max(0, x - 1) : x + 2] == 1).sum() <= 7
        }

    def move(self, place):
        """-> the reward, and whether it has won."""
        before, length = self.frontiers(), math.dist(self.position, place)
        self.position = place
        self.scan()
        won = (~self.walls & ~self.seen).sum() <= 250
        return len(before - self.frontiers()) / 50 - length / 64 + 20 * won, won
