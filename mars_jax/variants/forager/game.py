"""The forager's rules: the core's movement and sight, with objects that come and go."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import _pytree, batching, bitmap, rules
from mars_jax.core.bitmap import Shape
from mars_jax.core.contract import BaseGame, Info, jit_method
from mars_jax.core.level import Level
from mars_jax.core.rules import decode_action, report
from mars_jax.core.sensor import Sensor
from mars_jax.core.state import DIRECTIONS, EnvParams, EnvState
from mars_jax.core.terrain import Terrain
from mars_jax.variants.forager.objects import LONGEST_WAIT, Kind, Zones
from mars_jax.variants.forager.sight import ForagerView


@_pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class ForagerState(EnvState):
    """Here `explored` is what is in sight now, and `obstacles` includes blocking objects.

    Attributes:
        homes: uint8[..., H, W], the object that belongs to each cell, there or on its way.
        timers: int32[..., H, W], steps until it is back; once it is, minus its age.
        clock: int32[...], `time` plus the random shift.
        key: uint32[..., 2], the key data that decides delays and places.
    """

    pending_rewards: Any = None
    homes: Any = None
    timers: Any = None
    clock: Any = None
    key: Any = None

    keeps_tally: ClassVar[bool] = False

    @property
    def objects(self) -> jax.Array:
        """uint8[..., H, W]: the objects on the map now. Kind i is i + 1, and 0 is none."""
        return self.homes * (self.timers <= 0)


@dataclasses.dataclass(frozen=True)
class Foraging(BaseGame):
    """Objects carry the rewards and nothing ends, so it has no reward function and no referee."""

    shape: Shape
    terrain: Terrain
    sensor: Sensor
    view: ForagerView
    start: tuple[int, int] | str = (0, 0)
    reward_delay: int = 0
    zones: Zones = Zones()  # noqa: RUF009
    wrap: bool = False
    random_shift: int = 0
    moves_starts: bool = False

    measures: ClassVar[tuple[str, ...]] = ("reward_per_step", "return")
    ends: ClassVar[bool] = False

    def column(self, read: Callable[[Kind], Any], none: Any, dtype: type) -> jax.Array:
        """[kinds + 1]: one property of every kind, to index with objects."""
        return jnp.array([none, *map(read, self.zones.kinds)], dtype)

    def rewards(self, clock: jax.Array) -> jax.Array:
        """float32[kinds + 1]: what each kind pays at this time."""
        return self.column(lambda kind: kind.reward(clock), 0, jnp.float32)

    @property
    def _queue_length(self) -> int:
        return self.reward_delay + max((kind.digestion for kind in self.zones.kinds), default=0) + 1

    def check_state(self, state: Any) -> None:
        rules.check_fits(state, self.shape, self._queue_length)

    @jit_method
    def sample_level(self, key: jax.Array, params: EnvParams | None = None) -> Level:
        return super().sample_level(jax.random.split(key)[0], params)

    def begin_level(self, level: Level, key: jax.Array | None) -> ForagerState:
        """Padding is wall here: the biomes and a wrapping edge belong to the whole grid."""
        key = None if key is None else jax.random.split(key)[1]
        state = self.begin(level.bits, level.start, key).replace(level=level.index)
        return batching.vary_with(level.bits[0, 0], state)

    @jit_method
    def begin(
        self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None
    ) -> ForagerState:
        """Sow the biomes on the free cells; without a key, always in the same way."""
        sow_key, clock_key, key = jax.random.split(jax.random.key(0) if key is None else key, 3)
        homes = self.zones.sow(sow_key, self.shape) * ~(
            bitmap.unpack(obstacles, self.shape[1]) | self._at(position)
        )
        obstacles |= self.zones.blocks(homes)
        first = rules.first_state(self.sensor, obstacles, position, self.shape)
        queue = jnp.zeros(self._queue_length, jnp.float32)
        return ForagerState(
            **vars(first.replace(pending_rewards=queue)),
            homes=homes,
            timers=jnp.zeros(self.shape, jnp.int32),
            clock=jax.random.randint(clock_key, (), 0, self.random_shift + 1, jnp.int32),
            key=jax.random.bits(key, (2,), jnp.uint32),
        )

    @jit_method
    def move(
        self,
        state: ForagerState,
        action: jax.Array,
        params: EnvParams,
        key: jax.Array | None = None,
    ) -> tuple[ForagerState, jax.Array, Info]:
        """A blocked move leaves the rover in place, and time passes all the same."""
        self.check_state(state)
        if params.ray_dropout is not None:
            raise ValueError("ray_dropout is for the MarsExplorer tiers and families")
        direction, valid = decode_action(action)
        target = self._wrapped(state.position + direction)
        moves = self.is_open(state, target)
        position = jnp.where(moves, target, state.position)
        met = state.objects[position[1], position[0]] * moves

        due = self.reward_delay + self.column(lambda kind: kind.digestion, 0, jnp.int32)[met]
        queue = (
            state.pending_rewards
            + (np.arange(len(state.pending_rewards)) == due) * self.rewards(state.clock)[met]
        )
        after = self._regrow(dataclasses.replace(state, position=position), met)
        after = dataclasses.replace(
            after,
            explored_bits=self.sensor(after.obstacle_bits, position, self.shape),
            pending_rewards=jnp.pad(queue[1:], (0, 1)),
            time=state.time + 1,
            clock=state.clock + 1,
        )
        acts = valid & ~state.done
        after = _pytree.select(acts, after, state)
        reward = jnp.where(acts, queue[0] - jnp.asarray(params.movement_cost, jnp.float32), 0)
        info = report(
            after, bitmap.count(after.explored_bits & ~state.explored_bits), valid, params
        )
        met = (met * acts).astype(jnp.int32)
        return after, reward, info | {"object": met} | self._foragax_info(state, after, met)

    def _foragax_info(self, before: ForagerState, after: ForagerState, met: jax.Array) -> Info:
        """A biome's mean is that of the rewards on offer in it before the move, or else 0."""
        biomes, kinds = self.zones.index(self.shape), self.zones.kinds
        here = jnp.asarray(biomes, jnp.int32)[after.position[1], after.position[0]]
        members = (biomes.reshape(-1, 1) == np.arange(len(self.zones.biomes) + 1)).astype(
            np.float32
        )
        on_offer = [i for i, kind in enumerate(kinds, 1) if not kind.blocking]
        present = before.objects.reshape(-1) == np.array(on_offer, np.uint8)[:, None]
        counts = jnp.dot(present.astype(jnp.float32), members, precision="highest")
        totals = (self.rewards(before.clock)[np.array(on_offer, int), None] * counts).sum(0)
        means = totals / jnp.maximum(counts.sum(0), 1)
        collected = self.column(lambda kind: kind.collectable, False, bool)[met]
        return {
            "discount": 1 - after.terminated.astype(jnp.float32),
            "object_collected_id": jnp.where(collected, met, -1),
            "biome_id": here - 1,
            "current_biome_mean": means[here],
            "max_biome_mean": means.max(),
            "biome_regret": means.max() - means[here],
            "biome_rank": 1 + (means > means[here]).sum(dtype=jnp.int32),
        }

    @jit_method
    def action_mask(self, state: EnvState) -> jax.Array:
        """bool[4]: the moves that are not blocked."""
        return self.is_open(state, self._wrapped(state.position + DIRECTIONS))

    def _regrow(self, state: ForagerState, met: jax.Array) -> ForagerState:
        """Age the objects, and take away the one collected and any that expire."""
        kinds, here = self.zones.kinds, self._at(state.position)
        key = jax.random.fold_in(
            jax.random.wrap_key_data(state.key, impl="threefry2x32"), state.time
        )
        draws = jax.random.bits(key, (3,), jnp.uint32)
        # An object waits for the rover to leave its cell before it comes back.
        timers = jnp.maximum(
            state.timers - 1, jnp.where(here & (state.timers > 0), 1, -LONGEST_WAIT)
        )
        homes, obstacles = state.homes, state.obstacle_bits
        if any(kind.expiry for kind in kinds):
            expired = (
                -timers >= self.column(lambda kind: kind.expiry or 2**30, 2**30, jnp.int32)[homes]
            )
            each = jax.random.bits(jax.random.fold_in(key, 1), (2, *self.shape), jnp.uint32)
            timers = jnp.where(expired, self._delays(homes, *each), timers)
            obstacles = obstacles & ~self.zones.blocks(homes) | self.zones.blocks(
                homes * (timers <= 0)
            )

        collected = self.column(lambda kind: kind.collectable, False, bool)[met]
        home = here
        if any(kind.anywhere for kind in kinds):
            roams = self.column(lambda kind: kind.anywhere, False, bool)[met]
            home = self._at(jnp.where(roams, self._free_cell(state, draws[2]), state.position))
            homes = jnp.where(collected & home, met, homes * ~(collected & here))
        timers = jnp.where(collected & home, self._delays(met, *draws[:2]), timers)
        return dataclasses.replace(state, homes=homes, timers=timers, obstacle_bits=obstacles)

    def _delays(self, objects: jax.Array, bits: jax.Array, more_bits: jax.Array) -> jax.Array:
        """int32 respawn delays for objects, from two random words each."""
        low = self.column(lambda kind: kind.respawn.low, 1, jnp.uint32)[objects]
        high = self.column(lambda kind: kind.respawn.high, 1, jnp.uint32)[objects]
        deviation = self.column(lambda kind: kind.respawn.deviation, 0, jnp.float32)[objects]
        normal = jax.scipy.special.ndtri(((more_bits >> 9).astype(jnp.float32) + 0.5) / 2**23)
        noise = jnp.round(deviation * normal).astype(jnp.int32)
        return jnp.maximum((low + bits % (high - low + 1)).astype(jnp.int32) + noise, 1)

    def _free_cell(self, state: ForagerState, bits: jax.Array) -> jax.Array:
        """int32[2]: a uniform choice among the rover's cell and the vacant ones of its biome."""
        biomes = jnp.asarray(self.zones.index(self.shape))
        vacant = (state.homes == 0) & ~state.obstacles | self._at(state.position)
        vacant &= biomes == biomes[state.position[1], state.position[0]]
        totals = vacant.sum(1, dtype=jnp.int32).cumsum()
        rank = (bits % totals[-1].astype(jnp.uint32)).astype(jnp.int32)
        y = (totals <= rank).sum(dtype=jnp.int32)
        in_row = vacant[y].cumsum(dtype=jnp.int32)
        return jnp.stack([(totals[y] - in_row[-1] + in_row <= rank).sum(dtype=jnp.int32), y])

    def _at(self, position: jax.Array) -> jax.Array:
        y, x = np.ogrid[: self.shape[0], : self.shape[1]]
        return (y == position[1]) & (x == position[0])

    def _wrapped(self, position: jax.Array) -> jax.Array:
        return position % np.array(self.shape[::-1], np.int32) if self.wrap else position
