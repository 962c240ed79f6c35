"""Offices along corridors, with halls, washrooms and furniture.

A wing is a corridor with a row of rooms on either side. Cross corridors join the wings, and cut
them into sections. A section's row is cut into bays: an office is one bay, and a hall is several.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels.bitmap import Shape
from mars_jax.variants.waypoints.floor_plans.drafting import (
    Boxes,
    Dice,
    FloorPlan,
    Spans,
    choose,
    painted,
)

# The least and the most of each length.
_WING = 100, 180
_SECTION = 80, 450
_CORRIDOR = 14, 27
_BAY = 24, 42
_WALL = 2, 3
_CORRIDORS_WALL = 2, 7
_DOOR = 6, 11
_CUBICLE = 13, 24
_CUBICLES_DOOR = 4, 8
_FURNITURE = 2, 16
# A row this deep has more halls, and rooms behind rooms.
_DEEP = 62
_PIECES_A_BAY = 8
_CUBICLES_IN_LINE = 6
_CLEAR_OF_A_DOOR = 7

# Chances, in percent.
_JOINED_BAYS = 12
_JOINED_DEEP_BAYS = 55
_MORE_DOORS = 25
_SIDE_DOOR = 15
_BACK_DOOR = 10
_INNER_ROOM = 45
_WASHROOM = 12
_CUBICLES_SIDE_DOOR = 60
_OPEN_FRONT = 8
_NOTCHED = 50


class _Bays(NamedTuple):
    """The bays, with arrays that broadcast to [wings, 2 rows, sections, bays].

    Attributes:
        is_above: the row lies above its corridor.
    """

    x: Spans
    y: Spans
    is_above: jax.Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.low.shape

    def front(self, depth: jax.Array) -> Spans:
        return choose(self.is_above, self.y.last(depth), self.y.first(depth))

    def back(self, depth: jax.Array) -> Spans:
        return choose(self.is_above, self.y.first(depth), self.y.last(depth))


@dataclasses.dataclass(frozen=True)
class Offices(FloorPlan):
    """So many in a hundred of these buildings are `furnished`. Half of them lack a corner."""

    furnished: int = 50

    def walls(self, dice: Dice, shape: Shape) -> jax.Array:
        bays = _bays(dice, shape)
        walls, doors = _walls_and_doors(dice, bays)
        aprons = [
            Boxes(x.grown(_CLEAR_OF_A_DOOR), y.grown(_CLEAR_OF_A_DOOR), drawn)
            for x, y, drawn in doors
        ]
        built = painted(shape, *walls) & ~painted(shape, *doors)
        furniture = painted(shape, _furniture(dice, bays, self.furnished)) & ~painted(
            shape, *aprons
        )
        return built | furniture | painted(shape, _notch(dice, shape))


def _bays(dice: Dice, shape: Shape) -> _Bays:
    """Lay out the bays. What they leave free is corridor."""
    height, width = shape
    wings = Spans.whole(height).cut(dice.between(*_WING, (height // _WING[0] + 1,)))
    middles = wings.grown(-wings.length * 27 // 100)
    corridors = middles.somewhere(dice, dice.between(*_CORRIDOR, wings.low.shape))
    rows = Spans(
        low=jnp.stack([wings.low, corridors.high], 1),
        high=jnp.stack([corridors.low, wings.high], 1),
    )

    lengths = dice.between(*_SECTION, (width // _SECTION[0] + 2,))
    sections = Spans.whole(width).cut(lengths, fewest=2)
    crossings = dice.between(*_CORRIDOR, lengths.shape) * (sections.high < width)
    sections = sections._replace(high=sections.high - crossings)

    strips = *rows.low.shape, len(lengths)
    usual = dice.between(*_BAY, (*strips, 1))
    count = min(width, 2 * _SECTION[1]) // _BAY[0] + 1
    x = sections.cut(dice.between(usual, usual * 4 // 3, (*strips, count)))
    is_above = jnp.array([True, False])[:, None, None]
    return _Bays(x, rows.indexed(np.s_[..., None, None]), is_above)


def _walls_and_doors(dice: Dice, bays: _Bays) -> tuple[list[Boxes], list[Boxes]]:
    x, y, _ = bays
    wall = dice.between(*_WALL)
    front_wall = bays.front(dice.between(*_CORRIDORS_WALL))
    exists = (x.length > 0) & (y.length > 0)
    is_deep = y.length > _DEEP
    is_first = np.arange(bays.shape[-1]) == 0
    is_last = x.high == x.high[..., -1:]

    def happens(percent: int | jax.Array) -> jax.Array:
        return exists & dice.chance(percent, bays.shape)

    def door_in(side: Spans) -> Spans:
        return side.grown(-wall - 1).somewhere(dice, dice.between(*_DOOR, bays.shape))

    usually_joined = jnp.where(is_deep, _JOINED_DEEP_BAYS, _JOINED_BAYS)
    joined = dice.between(0, usually_joined * 7 // 4, (*bays.shape[:-1], 1))
    begins_room = exists & (is_first | ~happens(joined))
    is_office = begins_room & (jnp.roll(begins_room, -1, -1) | is_last)
    has_inner_room = is_deep & is_office & happens(_INNER_ROOM)
    inner_wall = y.grown(-y.length // 3).somewhere(dice, jnp.full(bays.shape, wall))
    # Two wings' rows stand back to back, so each has half of that wall.
    back_wall = bays.back(wall // 2)

    walls = [
        Boxes(x, front_wall, ~happens(_OPEN_FRONT)),
        Boxes(x, back_wall),
        Boxes(x.first(wall), y, begins_room),
        Boxes(x.last(wall), y, is_last),
        Boxes(x, inner_wall, has_inner_room),
    ]
    doors = [
        Boxes(door_in(x), front_wall, begins_room | happens(_MORE_DOORS)),
        Boxes(door_in(x), back_wall.grown(wall // 2), happens(_BACK_DOOR) & _is_indoors(back_wall)),
        Boxes(x.first(wall), door_in(y), begins_room & (x.low > 0) & happens(_SIDE_DOOR)),
        Boxes(door_in(x), inner_wall, has_inner_room),
    ]
    cubicles, cubicles_doors = _cubicles(
        dice, bays, is_office & ~has_inner_room & happens(_WASHROOM)
    )
    return walls + cubicles, doors + cubicles_doors


def _cubicles(dice: Dice, bays: _Bays, is_washroom: jax.Array) -> tuple[list[Boxes], list[Boxes]]:
    """Cut washrooms into two lines of cubicles. Some of their doors are too narrow for a rover."""
    shape = *bays.shape, _CUBICLES_IN_LINE
    wall, _ = _WALL
    x = bays.x.indexed(np.s_[..., None])
    y = bays.y.cut(dice.between(*_CUBICLE, shape))
    middle = (x.low + x.high) // 2
    divider = Spans(middle, middle + wall)
    exists = is_washroom[..., None] & (y.length > 0)
    has_cross_wall = exists & (y.low > y.low[..., :1])

    def door_in(side: Spans) -> Spans:
        return side.grown(-wall).somewhere(dice, dice.between(*_CUBICLES_DOOR, shape))

    walls = [Boxes(x, y.first(wall), has_cross_wall), Boxes(divider, y, has_cross_wall)]
    doors = [
        Boxes(door_in(Spans(x.low, middle)), y.first(wall), has_cross_wall),
        Boxes(
            door_in(Spans(middle, x.high)), y.first(wall), has_cross_wall & dice.chance(50, shape)
        ),
        Boxes(divider, door_in(y), has_cross_wall & dice.chance(_CUBICLES_SIDE_DOOR, shape)),
    ]
    return walls, doors


def _is_indoors(back_walls: Spans) -> jax.Array:
    return (back_walls.low > 0) & (back_walls.high < back_walls.high.max())


def _furniture(dice: Dice, bays: _Bays, furnished: int) -> Boxes:
    shape = _PIECES_A_BAY, *bays.shape
    percent = dice.between(20, 100) * dice.chance(furnished)
    x, y = (side.somewhere(dice, dice.between(*_FURNITURE, shape)) for side in (bays.x, bays.y))
    return Boxes(x, y, dice.chance(percent, shape))


def _notch(dice: Dice, shape: Shape) -> Boxes:
    def at_an_end(length: int) -> Spans:
        side = Spans.whole(length)
        depth = dice.between(length // 6, length * 2 // 5)
        return choose(dice.chance(50), side.first(depth), side.last(depth))

    height, width = shape
    return Boxes(at_an_end(width), at_an_end(height), dice.chance(_NOTCHED))
