"""A training run in a folder: PPO on all devices, with checkpoints and metrics."""

import dataclasses
import functools
import math
import time
import weakref
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mars_jax.agents.learner import locking, reports
from mars_jax.agents.learner.model import of_policy
from mars_jax.agents.learner.ppo import PPO, TrainState, weights_of_policy
from mars_jax.agents.learner.recipe import Recipe, configure, optimizer_of, teacher_of
from mars_jax.agents.networks import checkpoints
from mars_jax.agents.networks.checkpoints import POLICY_FILE, STATE_FILE, Checkpoint
from mars_jax.agents.settings import Settings
from mars_jax.core.level import Level, stack_levels
from mars_jax.env import MarsExplorer
from mars_jax.evaluation.playing.suites import named_levels
from mars_jax.evaluation.playing.wrapped import game_state
from mars_jax.host import checks, devices, files, pytree
from mars_jax.migrations.checkpoints import upgrade_states
from mars_jax.tasks import sources
from mars_jax.tasks.setups import MapId

_REPORTS = 100
_STEPS_BETWEEN_SAVES = 2**17


class Run:
    """A training run in a folder.

    Call `advance` `reports_left` times. A killed run goes on, bit for bit, by `resume`.

    `start` and `resume` lock the folder until the run is complete, closed or dropped.
    """

    def __init__(self, folder: Path, recipe: Recipe, ppo: PPO, maps: Level | None) -> None:
        self.folder = folder
        self.recipe = recipe
        self.ppo = ppo
        self.maps = maps
        self.metrics: list[reports.Report] = []
        self.state: Any = None
        self.close: Any = lambda: None
        """Lets another process have the folder."""

    @classmethod
    def of(
        cls, folder: Path, recipe: Recipe, network: Any, maps: Any, optimizer: Any, teacher: Any
    ) -> "Run":
        """Check a recipe, and fill in its default settings."""
        checks.integer("seeds", recipe.seeds, 1, 1024)
        env = MarsExplorer(configure(recipe, maps), recipe.env_id or sources.MAPS_ENV)
        ppo = PPO(
            env,
            recipe.settings,
            network=checkpoints.module_of(recipe.network, network, folder),
            optimizer=optimizer_of(recipe, optimizer),
            teacher=teacher_of(recipe, teacher, env.game),
            axis=devices.AXIS,
        )
        num_envs = _num_envs(ppo, recipe.settings)
        ppo = dataclasses.replace(ppo, settings=ppo.settings.replace(num_envs=num_envs))
        _check_memory(ppo, recipe.seeds)
        return cls(folder, dataclasses.replace(recipe, settings=ppo.settings), ppo, maps)

    @classmethod
    def start(
        cls,
        folder: files.StrPath,
        recipe: Recipe,
        network: Any = None,
        maps: Any = None,
        optimizer: Any = None,
        teacher: Any = None,
    ) -> "Run":
        """Begin in a new or empty folder. Nothing is written unless the run can work."""
        folder = Path(folder).expanduser()
        locking.check_empty(folder)
        locking.check_unclaimed(folder)
        if recipe.init:
            recipe = dataclasses.replace(recipe, settings=_for_given_weights(recipe, recipe.init))
        if maps:
            named = named_levels(maps)
            fingerprints = {name: MapId.of_level(x).fingerprint for name, x in named.items()}
            recipe = dataclasses.replace(recipe, maps=fingerprints)
            maps = stack_levels(named)
        run = cls.of(folder, recipe, network, maps, optimizer, teacher)
        run.begin(None)
        folder.mkdir(parents=True, exist_ok=True)
        run.lock()
        locking.check_empty(folder)
        run.save()
        return run

    @classmethod
    def resume(
        cls,
        folder: files.StrPath,
        network: Any = None,
        optimizer: Any = None,
        total_steps: int | None = None,
        teacher: Any = None,
    ) -> "Run":
        """Go on from the last save, perhaps to a larger `total_steps`."""
        path = (folder := Path(folder).expanduser()) / STATE_FILE
        locking.check_unclaimed(folder)
        if folder.is_dir() and not locking.contents(folder):
            raise ValueError(f"the run in {folder} saved nothing; start it again, without --resume")
        header = (saved := checkpoints.read(path)).header
        if "metrics" not in header:
            raise ValueError(f"{saved.path} holds only a policy, so no run can go on from it")
        budget = saved.settings.total_steps
        if total_steps is not None and total_steps < budget:
            raise ValueError(
                f"the run in {folder} has a budget of {budget:,} steps; a resumed run cannot "
                "change that, except to a larger one"
            )
        fields: dict[str, Any] = {x.name: header[x.name] for x in dataclasses.fields(Recipe)}
        fields["settings"] = saved.settings.replace(total_steps=total_steps or budget)
        if header["devices"] != jax.device_count() and saved.settings.num_envs > 1:
            raise ValueError(
                f"the run in {folder} used {header['devices']} device(s), "
                f"not {jax.device_count()}; on a CPU, set JAX_NUM_CPU_DEVICES to match"
            )
        run = cls.of(folder, Recipe(**fields), network, saved.maps(), optimizer, teacher)
        run.begin(saved)
        run.lock()
        if checkpoints.read(path).header != header:
            raise ValueError(f"{folder} was in use by another training process; resume it again")
        return run

    def begin(self, saved: Checkpoint | None) -> None:
        """Put the first state on the devices, and check that it can be trained and stored."""
        arguments = (
            np.uint32(self.recipe.seed + np.arange(self.recipe.seeds)),
            self.ppo.params.levels,
        )
        if saved:
            like = jax.eval_shape(self._init, *arguments)
            arrays = upgrade_states(saved.arrays, game_state(like.episodes.states))
            state = dataclasses.replace(saved, arrays=arrays).restore(like)
            self.metrics = saved.header["metrics"]
        else:
            state = jax.jit(self._init)(*arguments, self._given_weights())
        mesh = _mesh_for(self.ppo)
        shardings = jax.tree.map(functools.partial(NamedSharding, mesh), self._layout)
        self.state = jax.device_put(state, shardings)
        self._update.eval_shape(self._levels, self.state)

    def lock(self) -> None:
        self.close = weakref.finalize(self, locking.claim(self.folder).release)
        locking.tidy(self.folder)

    @property
    def reports_left(self) -> int:
        return -(-(self.recipe.settings.updates - self._updates_made) // self._updates_per_report)

    def advance(self) -> reports.Report:
        """Make a few updates, save, and return their metrics."""
        settings = self.recipe.settings
        seeds = self.recipe.seeds
        began = time.perf_counter()
        updates = min(self._updates_per_report, settings.updates - self._updates_made)
        made = []
        for _ in range(updates):  # A loop in `jit` would compile again for a shorter last report.
            self.state, metrics = self._update(self._levels, self.state)
            # Wait for each: on several CPU devices, many queued updates deadlock.
            made.append(jax.device_get(metrics))
        per_update = jax.tree.map(lambda *each: np.concatenate(each, axis=-1), *made)
        row: reports.Report = {"steps": self._updates_made * settings.steps_per_update}
        row |= reports.report_of(per_update)
        if seeds > 1:
            row["seeds"] = [reports.report_of(pytree.take(per_update, i)) for i in range(seeds)]
        speed = updates * settings.steps_per_update * seeds / (time.perf_counter() - began)
        self.metrics.append(row | {"steps_per_second": speed})
        self.save()
        if not self.reports_left:
            self.close()
        return self.metrics[-1]

    def save(self) -> None:
        state = jax.device_get(self.state)
        recipe = self.recipe
        header = dataclasses.asdict(recipe) | checkpoints.describe(self.ppo.reader, recipe.settings)
        header |= {"network": recipe.network, "devices": _mesh_for(self.ppo).size}
        whole = state._asdict()
        if self.maps:
            whole["maps"] = jax.device_get(self.maps)
            header["map_shape"] = self.maps.shape
        # The whole state goes first: the other files can be made again from it.
        checkpoints.write(self.folder / STATE_FILE, header | {"metrics": self.metrics}, whole)
        playing = jax.device_get(weights_of_policy(state))
        policies = {POLICY_FILE: playing}
        if recipe.seeds > 1:
            each = [pytree.take(playing, i) for i in range(recipe.seeds)]
            policies = {f"policy-{seed}.npz": x for seed, x in enumerate(each, recipe.seed)}
            policies[POLICY_FILE] = each[0]
        for name, weights in policies.items():
            checkpoints.write(self.folder / name, header, {"weights": weights})
        files.write_rows(self.folder / "metrics.jsonl", self.metrics)

    def plot(self) -> None:
        """Write the learning curve to `curve.png`."""
        reports.plot(self.metrics, self.ppo.env.game, self.recipe.seeds, self.folder / "curve.png")

    @property
    def _updates_made(self) -> int:
        return int(np.max(self.state.update))

    @property
    def _updates_per_report(self) -> int:
        settings = self.recipe.settings
        most = max(20, _STEPS_BETWEEN_SAVES // settings.steps_per_update)
        return min(most, -(-settings.updates // _REPORTS))

    @property
    def _layout(self) -> Any:
        """Say how a state is laid out on the devices.

        The episodes are split between the devices, and each device holds all the rest.
        """
        split = PartitionSpec(*[None] * (self.recipe.seeds > 1), devices.AXIS)
        return TrainState(*[devices.WHOLE] * 4, split)  # type: ignore[call-arg, arg-type]

    def _init(self, seeds: jax.Array, levels: Level | None, weights: Any = None) -> TrainState:
        keys = jax.vmap(jax.random.key)(seeds)
        start = functools.partial(_with_levels(self.ppo, levels).init, weights=weights)
        return jax.vmap(start)(keys) if self.recipe.seeds > 1 else start(keys[0])

    @functools.cached_property
    def _levels(self) -> Level | None:
        everywhere = NamedSharding(_mesh_for(self.ppo), devices.WHOLE)
        return jax.device_put(self.ppo.params.levels, everywhere)

    @functools.cached_property
    def _update(self) -> Any:
        # It must not hold on to `self`, or a run that is dropped would keep its lock.
        ppo = self.ppo
        several = self.recipe.seeds > 1

        def on_device(levels: Level | None, state: TrainState) -> tuple:
            update = functools.partial(_with_levels(ppo, levels).run, updates=1)
            return (jax.vmap(update) if several else update)(state)

        specs = (devices.WHOLE, self._layout), (self._layout, devices.WHOLE)
        return jax.jit(devices.shard_map(on_device, _mesh_for(ppo), *specs))

    def _given_weights(self) -> Any:
        if not self.recipe.init:
            return None
        like = of_policy(jax.eval_shape(self.ppo.init, jax.random.key(0)).weights)
        return checkpoints.read(self.recipe.init).restore({"weights": like})["weights"]


def _for_given_weights(recipe: Recipe, path: str) -> Settings:
    """A recipe's settings, with defaults that suit the trained weights at this path."""
    suited = Settings()
    if not recipe.teacher:  # A default teacher would undo what they have learned.
        suited = suited.replace(imitation=0)
    if not recipe.network:
        stored = checkpoints.read(path).settings
        suited = suited.replace(hidden=stored.hidden, residual=stored.residual)
    return suited.replace(**recipe.settings.given)


def _mesh_for(ppo: PPO) -> Mesh:
    """Choose the devices to train on. One life cannot be split between devices."""
    mesh = devices.mesh()
    return Mesh(mesh.devices[:1], mesh.axis_names) if ppo.settings.num_envs == 1 else mesh


def _num_envs(ppo: PPO, given: Settings) -> int:
    """Choose the number of envs.

    The default is rounded up, so that each device's share divides into the minibatches.
    """
    settings = ppo.settings
    multiple = _mesh_for(ppo).size
    if given.num_envs is not None:
        if settings.num_envs % multiple:
            raise ValueError(f"num_envs must be a multiple of the {multiple} devices")
        return settings.num_envs
    if settings.num_envs > 1 and given.minibatches is None:
        samples = math.prod(ppo.env.game.action_shape)
        if ppo.reader.memory is None:  # A recurrent network learns from whole rollouts.
            samples *= settings.rollout_steps
        multiple *= settings.minibatches // math.gcd(settings.minibatches, samples)
    return multiple * math.ceil(settings.num_envs / multiple)


def _with_levels(ppo: PPO, levels: Level | None) -> PPO:
    """Give a trainer its levels.

    Levels go in as an argument, so that they are not compiled into the program.
    """
    return dataclasses.replace(ppo, params=ppo.params.replace(levels=levels))


def _check_memory(ppo: PPO, seeds: int) -> None:
    def features(key: jax.Array) -> Any:
        return ppo.reader.read(ppo.stepper.observe(ppo.stepper.reset(key, ppo.params)))

    game = ppo.env.game
    steps = ppo.settings.steps_per_update * seeds
    state = game.cells * np.prod(game.action_shape) / ppo.settings.rollout_steps
    each = pytree.nbytes(jax.eval_shape(features, jax.random.key(0))) + state
    devices.check_memory(f"{steps:,} steps an update", steps * each)
