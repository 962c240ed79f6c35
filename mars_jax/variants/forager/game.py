"""The forager's rules: the core's movement and sight, with objects that come and go."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import rules
from mars_jax.core.contract import BaseGame, Info, jit_method
from mars_jax.core.level import Level
from mars_jax.core.measures import Measure
from mars_jax.core.params import EnvParams
from mars_jax.core.rules import decode_action, report
from mars_jax.core.sensor import Sensor
from mars_jax.core.state import DIRECTIONS, EnvState
from mars_jax.core.terrain import Terrain
from mars_jax.host import pytree
from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.variants.forager import regrowth, renewal
from mars_jax.variants.forager.objects import Zones
from mars_jax.variants.forager.schedules import Constant
from mars_jax.variants.forager.sight import ForagerView
from mars_jax.variants.forager.state import ForagerState

MEASURES = {
    "reward_per_step": Measure(ranks=True, of_row=lambda row: row["return"] / max(1, row["steps"]))
}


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
    timing: str = "own"
    centred: bool = False
    hint: tuple[int, int] | None = None

    measures: ClassVar[tuple[str, ...]] = ("reward_per_step", "return")
    ends: ClassVar[bool] = False
    encoder: ClassVar[str] = "forager"
    family: ClassVar[str] = "forager"

    def training_defaults(self, on_cpu: bool, own_network: bool) -> dict[str, Any]:
        is_constant = all(isinstance(kind.reward, Constant) for kind in self.zones.kinds)
        return {"preset": "life" if is_constant else "changing life"}

    def rewards(self, clock: jax.Array) -> jax.Array:
        """What each kind pays at this time, as float32[kinds + 1]."""
        return self.zones.column(lambda kind: kind.reward(clock), 0, jnp.float32)

    def rewards_in(self, state: ForagerState) -> jax.Array:
        """What each kind pays in one life, with the rewards that it drew, and perhaps centred."""
        rewards = self._scheduled(state)
        if self.centred:
            is_food = self.zones.column(lambda kind: not kind.blocking, False, bool)
            rewards -= is_food * self._means(state, np.zeros(self.shape, np.uint8))[0]
        return self.payable(rewards)

    def payable(self, rewards: jax.Array) -> jax.Array:
        """Under Foragax's timing, a kind that cannot be collected pays nothing."""
        if self.timing != "foragax" or all(kind.collectable for kind in self.zones.kinds):
            return rewards
        return rewards * self.zones.column(lambda kind: kind.collectable, False, bool)

    @property
    def _queue_length(self) -> int:
        return self.reward_delay + max((kind.digestion for kind in self.zones.kinds), default=0) + 1

    def check_life(self, steps: int) -> None:
        if steps > (most := 2**31 - 1 - self.random_shift):
            raise ValueError(
                f"a forager's clock counts to {most:,} steps, but each life would take {steps:,}; "
                "take fewer steps, or share them between more envs"
            )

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
        taken = bitmap.unpack(obstacles, self.shape[1])
        if self.timing == "own":  # In Foragax the rover may begin on any object, even a wall.
            taken |= regrowth.cell_at(position, self.shape)
        homes = self.zones.sow(sow_key, self.shape, taken)
        walls = self.zones.blocks(homes)
        beside = obstacles | walls & ~bitmap.single(position, self.shape)
        first = rules.first_state(self.sensor, beside, position, self.shape)
        queue = jnp.zeros(self._queue_length, jnp.float32)
        return ForagerState(
            **pytree.fields_of(
                first.replace(obstacle_bits=obstacles | walls, pending_rewards=queue)
            ),
            homes=homes,
            timers=jnp.zeros(self.shape, jnp.int32),
            clock=jax.random.randint(clock_key, (), 0, self.random_shift + 1, jnp.int32),
            key=jax.random.bits(key, (2,), jnp.uint32),
            **renewal.first_fields(self.zones, key),
        )

    @jit_method
    def move(
        self, state: ForagerState, action: Any, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[ForagerState, jax.Array, Info]:
        """A blocked move leaves the rover in place, and time passes all the same."""
        self.check_state(state)
        if params.ray_dropout is not None:
            raise ValueError("ray_dropout is for the MarsExplorer tiers and families")
        direction, valid = decode_action(action)
        target = self._wrapped(state.position + direction)
        moves = self.is_open(state, target)
        position = jnp.where(moves, target, state.position)
        met = state.objects[position[1], position[0]] * (moves | (self.timing == "foragax"))
        met *= ~self.zones.are_blocking(met)

        due = self.reward_delay + self.zones.column(lambda kind: kind.digestion, 0, jnp.int32)[met]
        is_due = np.arange(len(state.pending_rewards)) == due
        queue = state.pending_rewards + is_due * self.rewards_in(state)[met]
        after = regrowth.TIMINGS[self.timing](self.zones, state.replace(position=position), met)
        collected = self.zones.are_collectable(met)
        after = renewal.renew(self.zones, after, collected)
        after = dataclasses.replace(
            after,
            explored_bits=self.sensor(after.obstacle_bits, position, self.shape),
            pending_rewards=jnp.pad(queue[1:], (0, 1)),
            time=state.time + 1,
            clock=state.clock + 1,
        )
        acts = valid & ~state.done
        after = pytree.select(acts, after, state)
        reward = jnp.where(acts, queue[0] - jnp.asarray(params.movement_cost, jnp.float32), 0)
        new_cells = bitmap.count(after.explored_bits & ~state.explored_bits)
        info = report(after, new_cells, valid, params)
        info |= {"hint": self.hinted(after)} if self.hint else {}
        met = (met * acts).astype(jnp.int32)
        return after, reward, info | {"object": met} | self._foragax_info(state, after, met)

    @jit_method
    def observe(self, state: ForagerState) -> jax.Array:
        observation = super().observe(state)
        if not self._hint_channels:
            return observation
        planes = jnp.broadcast_to(self.hinted(state), (*observation.shape[:2], self._hint_channels))
        return jnp.concatenate([observation, planes], -1)

    def observation_space(self) -> tuple[float, tuple[int, ...], type]:
        high, shape, dtype = super().observation_space()
        return high, (*shape[:-1], shape[-1] + self._hint_channels), dtype

    def hinted(self, state: ForagerState) -> jax.Array:
        """Mark the biome with the best mean while that shows, as float32[biomes with food]."""
        assert self.hint is not None
        means = self._means(state, self._pastures.index(self.shape))[1:]
        shows = state.time % self.hint[1] < self.hint[0]
        return shows * jax.nn.one_hot(means.argmax(), len(means), dtype=jnp.float32)

    @property
    def _hint_channels(self) -> int:
        has_room = self.view.encoding not in ("grid", "image")
        return len(self._pastures.biomes) if self.hint and has_room else 0

    @property
    def _pastures(self) -> Zones:
        """The biomes with something to drive onto."""
        has_food = (b for b in self.zones.biomes if not all(kind.blocking for kind in b.kinds))
        return Zones(tuple(has_food))

    def _scheduled(self, state: ForagerState) -> jax.Array:
        rewards = self.rewards(state.clock)
        if state.waves is None:
            return rewards
        drawn = [
            0.0 if wave is None else kind.reward(state.clock, wave)
            for kind, wave in zip(self.zones.kinds, state.waves, strict=True)
        ]
        return rewards + jnp.array([0.0, *drawn], jnp.float32)

    def _means(self, state: ForagerState, regions: np.ndarray) -> jax.Array:
        """The mean reward on offer in each of the uint8[H, W] `regions`, or 0, before centring."""
        members = np.float32(regions.reshape(-1, 1) == np.arange(int(regions.max()) + 1))
        on_offer = [i for i, kind in enumerate(self.zones.kinds, 1) if not kind.blocking]
        present = state.objects.reshape(-1) == np.array(on_offer, np.uint8)[:, None]
        counts = jnp.dot(present.astype(jnp.float32), members, precision="highest")
        totals = (self._scheduled(state)[np.array(on_offer, int), None] * counts).sum(0)
        return totals / jnp.maximum(counts.sum(0), 1)

    def _foragax_info(self, before: ForagerState, after: ForagerState, met: jax.Array) -> Info:
        """Report a step as Foragax does.

        The means are those before the move. Foragax takes them over the biomes with food.
        """
        x, y = after.position
        biomes = self.zones.index(self.shape)
        regions = self._pastures.index(self.shape) if self.timing == "foragax" else biomes
        means = self._means(before, regions)
        mean = means[jnp.asarray(regions)[y, x]]
        collected = self.zones.are_collectable(met)
        return {
            "discount": 1 - after.terminated.astype(jnp.float32),
            "object_collected_id": jnp.where(collected, met, -1),
            "biome_id": jnp.asarray(biomes, jnp.int32)[y, x] - 1,
            "current_biome_mean": mean,
            "max_biome_mean": means.max(),
            "biome_regret": means.max() - mean,
            "biome_rank": 1 + (means > mean).sum(dtype=jnp.int32),
        }

    @jit_method
    def action_mask(self, state: EnvState) -> jax.Array:
        """The moves that are not blocked, as bool[4]."""
        return self.is_open(state, self._wrapped(state.position + DIRECTIONS))

    def _wrapped(self, position: jax.Array) -> jax.Array:
        return position % np.array(self.shape[::-1], np.int32) if self.wrap else position
