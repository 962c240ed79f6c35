"""A training run in a folder: PPO on all devices, with checkpoints, metrics and a plot."""

import dataclasses
import functools
import operator
import time
import weakref
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mars_jax._host import checks, devices, files
from mars_jax.agents import _folder, checkpoints
from mars_jax.agents._encoder import Encoder
from mars_jax.agents._plan import Plan as Plan
from mars_jax.agents._plan import configure, optimizer_of
from mars_jax.agents._plan import default_settings as default_settings
from mars_jax.agents._settings import Settings
from mars_jax.agents.learner import PPO, TrainState
from mars_jax.core import _levels, _pytree
from mars_jax.core.level import Level
from mars_jax.core.state import EnvState

STATE_FILE = "checkpoint.npz"

_REPORTS = 100
_STEPS_BETWEEN_SAVES = 2**17


class Run:
    """Call `advance` `reports_left` times. A killed run goes on, bit for bit, by `resume`.

    `start` and `resume` lock the folder until the run is complete, closed or dropped.
    """

    def __init__(
        self,
        folder: files.StrPath,
        plan: Plan,
        saved: checkpoints.Checkpoint | None = None,
        network: Any = None,
        maps: Any = None,
        optimizer: Any = None,
    ) -> None:
        self.folder, self.plan = Path(folder).expanduser(), plan
        self._mesh = _mesh_for(plan.settings)
        self._release: Any = lambda: None
        if plan.settings.num_envs % self._mesh.size:
            raise ValueError(f"num_envs must be a multiple of the {self._mesh.size} devices")
        checks.integer("seeds", plan.seeds, 1, 1024)
        self.maps = (
            _stored_maps(saved)
            if saved and plan.levels == "maps"
            else maps and _levels.as_set(maps)
        )
        config = configure(plan, self.maps)
        module = checkpoints.module_of(plan.network, network, self.folder)
        self._ppo = PPO(
            config.game(),
            config.params(),
            plan.settings,
            self._mesh.axis_names[0],
            module,
            optimizer=optimizer_of(plan, optimizer),
            warns_past_end=False,
        )
        self._check_memory()
        self.metrics: list[dict[str, Any]] = saved.header["metrics"] if saved else []
        # The episodes are split between the devices, and each holds all the rest.
        split = PartitionSpec(*[None] * (plan.seeds > 1), *devices.SPLIT)
        layout = TrainState(*[devices.WHOLE] * 4, split)  # type: ignore[call-arg, arg-type]
        self.state = jax.device_put(
            self._first_state(saved),
            jax.tree.map(functools.partial(NamedSharding, self._mesh), layout),
        )
        run = functools.partial(_run, self._ppo, plan.seeds > 1, self._mesh, layout)
        self._run = jax.jit(run, static_argnums=0)

    @classmethod
    def start(
        cls,
        folder: files.StrPath,
        plan: Plan,
        network: Any = None,
        maps: Any = None,
        optimizer: Any = None,
    ) -> "Run":
        """Begin in a new or empty folder."""
        folder = Path(folder).expanduser()
        _folder.check_empty(folder)
        _folder.check_unclaimed(folder)
        run = cls(folder, plan, None, network, maps, optimizer)
        cls._check_settings(run)  # Before the folder is made.
        folder.mkdir(parents=True, exist_ok=True)
        cls._lock(run)
        _folder.check_empty(folder)
        run.save()
        return run

    @classmethod
    def resume(cls, folder: files.StrPath, network: Any = None, optimizer: Any = None) -> "Run":
        path = (folder := Path(folder).expanduser()) / STATE_FILE
        _folder.check_unclaimed(folder)
        if folder.is_dir() and not _folder.contents(folder):
            raise ValueError(f"the run in {folder} saved nothing; start it again, without --resume")
        saved = checkpoints.load(path)
        header = saved.header
        if "metrics" not in header:
            raise ValueError(f"{saved.path} holds only a policy, so no run can go on from it")
        if header["devices"] != _mesh_for(saved.settings).size:
            raise ValueError(
                f"the run in {folder} used {header['devices']} device(s), "
                f"not {jax.device_count()}; "
                "on a CPU, set JAX_NUM_CPU_DEVICES to match"
            )
        fields: dict[str, Any] = {
            field.name: header[field.name] for field in dataclasses.fields(Plan)
        }
        fields["settings"] = saved.settings
        run = cls(folder, Plan(**fields), saved, network, optimizer=optimizer)
        cls._lock(run)
        if checkpoints.load(path).header != header:
            raise ValueError(f"{folder} was in use by another training process; resume it again")
        return run

    def close(self) -> None:
        """Let another process have the folder."""
        self._release()

    @property
    def reports_left(self) -> int:
        return -(-(self.plan.settings.updates - self._updates_made) // self._updates_per_report)

    def advance(self) -> dict[str, Any]:
        """Make a few updates in one compiled call, save, and return their metrics."""
        settings, began = self.plan.settings, time.perf_counter()
        updates = min(self._updates_per_report, settings.updates - self._updates_made)
        self.state, per_update = self._run(updates, self._ppo.params.levels, self.state)
        per_update = jax.device_get(per_update)
        row = {"steps": self._updates_made * settings.steps_per_update, **_report(per_update)}
        if self.plan.seeds > 1:
            row["seeds"] = [
                _report(jax.tree.map(operator.itemgetter(i), per_update))
                for i in range(self.plan.seeds)
            ]
        steps = updates * settings.steps_per_update * self.plan.seeds
        self.metrics.append(row | {"steps_per_second": steps / (time.perf_counter() - began)})
        self.save()
        if not self.reports_left:
            self.close()
        return self.metrics[-1]

    def save(self) -> None:
        state, header = jax.device_get(self.state), dataclasses.asdict(self.plan)
        header["devices"] = self._mesh.size
        if self.plan.network:
            _, shape, dtype = self._ppo.game.observation_space()
            header["observation"] = shape, np.dtype(dtype).name, self._ppo.encoder.mask
        if (encoder := self._ppo.encoder) != Encoder(encoder.view, encoder.mask):
            header["encoder"] = dataclasses.asdict(encoder)
        whole = state._asdict()
        if self.maps:
            whole["maps"], header["map_width"] = (
                jax.device_get(self.maps),
                self.maps.width,
            )
        # The whole state goes first: the other files can be made again from it.
        checkpoints.save(self.folder / STATE_FILE, {**header, "metrics": self.metrics}, whole)
        policies = {checkpoints.POLICY_FILE: state.weights}
        for i in reversed(range(self.plan.seeds) if self.plan.seeds > 1 else ()):
            weights = jax.tree.map(operator.itemgetter(i), state.weights)
            policies |= dict.fromkeys(
                [f"policy-{self.plan.seed + i}.npz", checkpoints.POLICY_FILE], weights
            )
        for name, weights in policies.items():
            checkpoints.save(self.folder / name, header, {"weights": weights})
        files.write_rows(self.folder / "metrics.jsonl", self.metrics)

    def plot(self) -> None:
        """Write the learning curve to `curve.png`."""
        from mars_jax.render import plots

        names = [name for name in ("success", "moves") if name in self._ppo.game.measures]
        names = ["reward", *names * self._ppo.game.ends, "entropy"]
        steps = [row["steps"] / 1e6 for row in self.metrics]
        with plots.panels(len(names)) as (figure, panels):
            for panel, name in zip(panels, names, strict=True):
                rows = [[each[name] for each in row.get("seeds", [row])] for row in self.metrics]
                curves = np.array(rows, float).reshape(len(steps), self.plan.seeds).T
                plots.draw_band(panel, steps, curves)
                label = "reward per step" if name == "reward" else name
                panel.set(ylabel=label, xlabel="million steps")
            plots.explain(figure, {self.plan.seeds}, "seed")
        plots.save(figure, self.folder / "curve.png")

    @property
    def _updates_made(self) -> int:
        return int(np.max(self.state.update))

    @property
    def _updates_per_report(self) -> int:
        settings = self.plan.settings
        most = max(20, _STEPS_BETWEEN_SAVES // settings.steps_per_update)
        return min(most, -(-settings.updates // _REPORTS))

    def _check_settings(self) -> None:
        self._run.eval_shape(self._updates_per_report, self._ppo.params.levels, self.state)

    def _lock(self) -> None:
        self._release = weakref.finalize(self, _folder.claim(self.folder).release)
        _folder.tidy(self.folder)

    def _check_memory(self) -> None:
        ppo, steps = self._ppo, self.plan.settings.steps_per_update * self.plan.seeds
        kept = jax.eval_shape(
            lambda key: ppo.encoder(ppo.game.observe(ppo.game.reset(key, ppo.params))),
            jax.random.key(0),
        )
        each = (
            sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(kept))
            + ppo.game.cells * max(1, ppo.encoder.agents) / ppo.settings.rollout_steps
        )
        devices.check_memory(f"{steps:,} steps an update", steps * each)

    def _first_state(self, saved: checkpoints.Checkpoint | None) -> TrainState:
        plan = self.plan

        def init(seeds: jax.Array, levels: Level | None) -> TrainState:
            keys, start = jax.vmap(jax.random.key)(seeds), _with_levels(self._ppo, levels).init
            return jax.vmap(start)(keys) if plan.seeds > 1 else start(keys[0])

        arguments = (plan.seed + np.arange(plan.seeds)).astype(np.uint32), self._ppo.params.levels
        if saved:
            return _restored(saved, jax.eval_shape(init, *arguments))
        state = jax.jit(init)(*arguments)
        if not plan.init:
            return state
        one = jax.tree.map(operator.itemgetter(0 if plan.seeds > 1 else ...), state.weights)
        given = checkpoints.load(plan.init).restore({"weights": one})["weights"]
        return state._replace(
            weights=jax.tree.map(
                lambda new, old: np.broadcast_to(new, old.shape), given, state.weights
            )
        )


def _mesh_for(settings: Settings) -> Mesh:
    """One life cannot be split between devices."""
    mesh = devices.mesh()
    return Mesh(mesh.devices[:1], mesh.axis_names) if settings.num_envs == 1 else mesh


def _restored(saved: checkpoints.Checkpoint, template: TrainState) -> TrainState:
    """What a state can work out for itself is left to it, since earlier releases may lack it."""
    if not isinstance(states := template.episodes.states, EnvState):
        return saved.restore(template)
    absent = [name for name in ("size", "level") if f"episodes.states.{name}" not in saved.arrays]
    bare = _pytree.changed(states, **dict.fromkeys([*absent, "tally"]))
    state = saved.restore(template._replace(episodes=template.episodes._replace(states=bare)))
    states = dataclasses.replace(state.episodes.states)
    return state._replace(episodes=state.episodes._replace(states=states))


def _stored_maps(saved: checkpoints.Checkpoint) -> Level:
    try:
        bits, start, size = (saved.arrays[f"maps.{name}"] for name in ("bits", "start", "size"))
        return Level.packed(bits, start, saved.header["map_width"], size)
    except KeyError as error:
        raise ValueError(f"{saved.path} is damaged: it lacks {error}") from None


def _report(per_update: dict[str, np.ndarray]) -> dict[str, Any]:
    """Means over updates, with `success`, `moves` and `return` per ended episode."""
    means: dict[str, Any] = {
        name: float(np.mean(values))
        for name, values in per_update.items()
        if not name.startswith("episode")
    }
    if not np.isfinite(list(means.values())).all():
        raise ValueError(
            "training diverged; the last good checkpoint is kept. Lower the learning rate"
        )
    ended = means.pop("ended")
    means |= {
        name: means[name] / ended if ended else None for name in ("success", "moves", "return")
    }
    return means | {"episodes": int(per_update["episodes"].sum())}


def _with_levels(ppo: PPO, levels: Level | None) -> PPO:
    """Levels go in as an argument, lest they be compiled into the program."""
    return dataclasses.replace(ppo, params=ppo.params.replace(levels=levels))


def _run(
    ppo: PPO,
    several: bool,
    mesh: Any,
    layout: Any,
    updates: int,
    levels: Level | None,
    state: TrainState,
) -> tuple[TrainState, dict[str, jax.Array]]:
    def run(levels: Level | None, state: TrainState) -> tuple:
        advance = functools.partial(_with_levels(ppo, levels).run, updates=updates)
        return (jax.vmap(advance) if several else advance)(state)

    sharded = devices.shard_map(run, mesh, (devices.WHOLE, layout), (layout, devices.WHOLE))
    return sharded(levels, state)
