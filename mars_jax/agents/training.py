"""A training run in a folder: PPO on all devices, with checkpoints, metrics and a plot."""

import dataclasses
import functools
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from mars_jax import registry
from mars_jax._host import devices, files
from mars_jax.agents import checkpoints
from mars_jax.agents.learner import PPO, Settings, TrainState
from mars_jax.variants.config import ExplorationConfig

STATE_FILE = "checkpoint.npz"

# The episodes are split between the devices, and each holds all the rest.
_LAYOUT = TrainState(*[devices.WHOLE] * 4, devices.SPLIT)  # type: ignore[call-arg, arg-type]
_REPORTS = 100


@dataclasses.dataclass(frozen=True)
class Plan:
    """What decides a run's result. `init` names the weights that it starts from, if any."""

    env_id: str
    overrides: dict[str, Any]
    settings: Settings
    seed: int = 0
    init: str | None = None


def default_settings(env_id: str, /, **overrides: Any) -> Settings:
    """Larger maps get more steps, and accelerators get more steps in larger batches."""
    config = registry.configure(env_id, **overrides)
    cells = config.game().cells
    steps = 3_000_000 if cells <= 200 else 8_000_000 if cells <= 900 else 20_000_000
    scale = 1 if jax.default_backend() == "cpu" else 8
    envs = 256 * scale
    settings = Settings(total_steps=steps * scale, num_envs=envs + -envs % jax.device_count())
    if isinstance(config, ExplorationConfig):
        return settings
    return settings.replace(
        view="flat", mask=False, reward_scale=0.1, total_steps=3_000_000 * scale
    )


class Run:
    """Call `advance` `reports_left` times. A killed run goes on, bit for bit, by `resume`."""

    def __init__(
        self, folder: files.StrPath, plan: Plan, saved: checkpoints.Checkpoint | None = None
    ) -> None:
        self.folder, self.plan = Path(folder).expanduser(), plan
        config, mesh = registry.configure(plan.env_id, **plan.overrides), devices.mesh()
        if plan.settings.num_envs % mesh.size:
            raise ValueError(f"num_envs must be a multiple of the {mesh.size} devices")
        self._ppo = PPO(config.game(), config.params(), plan.settings, mesh.axis_names[0])
        self._mesh, key = mesh, jax.random.key(plan.seed)
        self.metrics: list[dict[str, Any]] = saved.header["metrics"] if saved else []
        if saved:
            state = saved.restore(jax.eval_shape(self._ppo.init, key))
        else:
            state = jax.jit(self._ppo.init)(key)
            if plan.init:
                start = checkpoints.load(plan.init).restore({"weights": state.weights})
                state = state._replace(**start)
        self.state = jax.device_put(
            state, jax.tree.map(functools.partial(NamedSharding, mesh), _LAYOUT)
        )

    @classmethod
    def start(cls, folder: files.StrPath, plan: Plan) -> "Run":
        """Begin in a new or empty folder."""
        folder = Path(folder).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ValueError(f"{folder} is in use; resume the run in it, or choose another folder")
        run = cls(folder, plan)
        # Bad settings fail here, before the folder is made.
        jax.eval_shape(functools.partial(_run, run._ppo, run._mesh, 1), run.state)
        folder.mkdir(parents=True, exist_ok=True)
        run.save()
        return run

    @classmethod
    def resume(cls, folder: files.StrPath) -> "Run":
        saved = checkpoints.load(Path(folder) / STATE_FILE)
        header = saved.header
        if "metrics" not in header:
            raise ValueError(f"{saved.path} holds only a policy, so no run can go on from it")
        if header["devices"] != jax.device_count():
            raise ValueError(
                f"the run in {folder} used {header['devices']} device(s), "
                f"not {jax.device_count()}; "
                "on a CPU, set JAX_NUM_CPU_DEVICES to match"
            )
        plan = Plan(
            header["env_id"], header["overrides"], saved.settings, header["seed"], header["init"]
        )
        return cls(folder, plan, saved)

    @property
    def reports_left(self) -> int:
        return -(-(self.plan.settings.updates - int(self.state.update)) // self._updates_per_report)

    @property
    def _updates_per_report(self) -> int:
        return min(20, -(-self.plan.settings.updates // _REPORTS))

    def advance(self) -> dict[str, Any]:
        """Make a few updates in one compiled call, save, and return their metrics."""
        settings, began = self.plan.settings, time.perf_counter()
        updates = min(self._updates_per_report, settings.updates - int(self.state.update))
        self.state, per_update = _run(self._ppo, self._mesh, updates, self.state)
        means = {name: float(np.mean(values)) for name, values in per_update.items()}
        if not np.isfinite(list(means.values())).all():
            raise ValueError(
                "training diverged; the last good checkpoint is kept. Lower the learning rate"
            )
        ended = means.pop("ended")
        for name in "success", "moves", "return":
            means[name] = means[name] / ended if ended else None  # type: ignore[assignment]
        rate = updates * settings.steps_per_update / (time.perf_counter() - began)
        self.metrics.append(
            {
                "steps": int(self.state.update) * settings.steps_per_update,
                **means,
                "steps_per_second": rate,
            }
        )
        self.save()
        return self.metrics[-1]

    def save(self) -> None:
        state, header = jax.device_get(self.state), dataclasses.asdict(self.plan)
        header["devices"] = self._mesh.size
        # The whole state goes first: the other files can be made again from it.
        checkpoints.save(self.folder / STATE_FILE, {**header, "metrics": self.metrics}, state)
        checkpoints.save(self.folder / checkpoints.POLICY_FILE, header, {"weights": state.weights})
        files.write_rows(self.folder / "metrics.jsonl", self.metrics)

    def plot(self) -> None:
        """Write the learning curve to `curve.png`."""
        from matplotlib.figure import Figure

        figure = Figure((11, 2.8), layout="constrained")
        steps = [row["steps"] / 1e6 for row in self.metrics]
        for panel, name in zip(
            figure.subplots(1, 4), ("reward", "success", "moves", "entropy"), strict=True
        ):
            panel.plot(steps, np.array([row[name] for row in self.metrics], float))
            panel.set(title="reward per step" if name == "reward" else name, xlabel="million steps")
            panel.grid(alpha=0.2)
        with files.replacing(self.folder / "curve.png") as scratch:
            figure.savefig(scratch, dpi=110)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    ppo: PPO, mesh: jax.sharding.Mesh, updates: int, state: TrainState
) -> tuple[TrainState, dict[str, jax.Array]]:
    run = functools.partial(ppo.run, updates=updates)
    return jax.shard_map(
        run, mesh=mesh, in_specs=(_LAYOUT,), out_specs=(_LAYOUT, devices.WHOLE), check_vma=False
    )(state)
