"""What `--agent`, `--network` and `--optimizer` name."""

import contextlib
import dataclasses
import functools
import importlib.util
import inspect
import pkgutil
import sys
import traceback
import types
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mars_jax.agents.table import PLANNERS
from mars_jax.cli import options
from mars_jax.cli.selection import Selection
from mars_jax.host import checks, files

if TYPE_CHECKING:
    from mars_jax.agents.networks.training import Training
    from mars_jax.evaluation.measures import Row
    from mars_jax.evaluation.playing.choice import Choice
    from mars_jax.evaluation.playing.suites import Suite

AGENTS = ("random", *PLANNERS)


@dataclasses.dataclass(frozen=True)
class Player:
    """An agent on the command line.

    Attributes:
        name: what rows, tables and figures call it.
        source: the built-in name, the checkpoint or the `FILE.py:NAME` that it was loaded from.
        policies: one, or one for each seed of a run.
        is_for_team: the user says that it takes all the rovers' observations.
        training: what it was trained on, if it is a run.
    """

    name: str
    source: str
    policies: list[Any]
    is_for_team: bool = False
    training: "Training | None" = None
    has_fallback: bool = False

    def policy_for(self, suite: "Suite", seed: int = 0) -> Any:
        from mars_jax import agents
        from mars_jax.agents.teams import drives_team

        policy = self.policies[seed]
        needs_each = not (self.is_for_team or drives_team(policy, suite.game))
        if self.has_fallback:
            policy = agents.with_fallback(policy)
        return agents.each(policy) if needs_each else policy

    def play(self, suites: list["Suite"], key: Any, **options: Any) -> list["Row"]:
        """Play every seed on every episode. The options are those of `play_all`."""
        from mars_jax.evaluation.playing.play import play_all

        rows = []
        for seed in range(len(self.policies)):
            with blaming(self.source):
                results = play_all(self.policy_for(suites[0], seed), suites, key, **options)
            for row in results.rows():
                row["agent"] = self.name
                if len(self.policies) > 1:
                    row["run"] = seed
                if self.training and self.training.has_seen(row):
                    row["trained_on"] = True
                rows.append(row)
        return rows


@dataclasses.dataclass(frozen=True)
class Lineup:
    """The values of `--agent`, `--network`, `--team`, `--fallback` and `--seed`."""

    agents: tuple[str, ...]
    network: str | None
    team: bool
    fallback: bool
    seed: int

    @property
    def key(self) -> Any:
        import jax

        return jax.random.key(self.seed)

    def load(self) -> list[Player]:
        sources = dict(map(_name_and_source, self.agents))
        if len(sources) < len(self.agents):
            raise ValueError("an agent is named twice")
        if not any(map(_is_checkpoint, sources.values())):
            options.unused("it is for a checkpoint", "network")
        if not any(":" in source for source in sources.values()):
            options.unused("it is for your own FILE.py:NAME", "team")
        players = [
            _load_checkpoint(name, source, self.network)
            if _is_checkpoint(source)
            else _load_policy(name, source, self.team)
            for name, source in sources.items()
        ]
        return [dataclasses.replace(player, has_fallback=self.fallback) for player in players]


def choices_of(players: list[Player], selection: Selection) -> list["Choice"]:
    """What each player plays."""
    from mars_jax.agents.networks.training import choices_for

    trainings = [player.training for player in players]
    env_of_run = next((training.env_id for training in trainings if training), None)
    choices = choices_for(trainings, selection.choice(env_of_run))
    if not selection.maps.paths:
        return choices
    # A run may bring its own env, which may start elsewhere on a map.
    return [dataclasses.replace(x, levels=selection.maps.for_env(x.env_id)) for x in choices]


def one_episode_each(players: list[Player], selection: Selection) -> list["Choice"]:
    """Choose what to draw.

    The ground must be named, and an env gives one episode unless told more.
    """
    choices = []
    for choice in choices_of(players, selection):
        if not choice.names_ground:
            raise ValueError("give a TASK, such as mars_small_0000, or --map FILE, or --env ID")
        if choice.tiers:  # A run's own.
            choice = dataclasses.replace(choice, per_tier=1)
        elif choice.episodes is None and not choice.task_ids:
            choice = dataclasses.replace(choice, episodes=1)
        choices.append(choice)
    return choices


def lineup_options(command: Callable) -> Callable:
    """Add the options that choose agents, and pass them on as `lineup`."""

    @click.option(
        "--agent",
        "agents",
        multiple=True,
        default=["frontier"],
        metavar="[LABEL=]AGENT",
        help=f"{', '.join(AGENTS)}; a checkpoint; or your FILE.py:NAME. Repeat it for several.",
    )
    @click.option("--network", metavar="FILE.py:NAME", help="Your flax module, for its checkpoint.")
    @click.option("--team", is_flag=True, help="Your policy takes all the rovers' observations.")
    @click.option(
        "--fallback",
        is_flag=True,
        help="In a waypoint game, let a planner drive while an agent makes no progress.",
    )
    @options.seed
    @functools.wraps(command)
    def with_lineup(**arguments: Any) -> Any:
        own = {field.name: arguments.pop(field.name) for field in dataclasses.fields(Lineup)}
        return command(lineup=Lineup(**own), **arguments)

    return with_lineup


def _name_and_source(agent: str) -> tuple[str, str]:
    """Split `NAME=SOURCE`, or take a source as its own name. A path that exists is never split."""
    paths = agent, agent.rpartition(":")[0]
    if "=" not in agent or any(path and Path(path).expanduser().exists() for path in paths):
        return agent, agent
    name, _, source = agent.partition("=")
    if not name or not source:
        raise ValueError(f"write --agent LABEL=AGENT, not {checks.brief(agent)}")
    return name, source


def _is_checkpoint(source: str) -> bool:
    return source not in AGENTS and (source.endswith(".npz") or Path(source).expanduser().exists())


def _load_policy(name: str, source: str, team: bool) -> Player:
    from mars_jax import agents
    from mars_jax.core.policy import PythonPolicy

    if ":" in source:
        found = load_object(source)
    else:
        try:
            found = getattr(agents, checks.choice("agent", source, AGENTS))
        except ValueError as error:
            raise ValueError(f"{error} Or give a checkpoint, or module:function.") from None
    policy = PythonPolicy(found) if _is_planner(found) else found
    return Player(name, source, [policy], is_for_team=team and ":" in source)


def _load_checkpoint(name: str, source: str, network: str | None) -> Player:
    from mars_jax.agents.networks import checkpoints
    from mars_jax.agents.networks.training import Training

    first = checkpoints.read(source)
    each = [first]
    if first.header["seeds"] > 1 and Path(source).expanduser().is_dir():
        seeds = range(first.header["seed"], first.header["seed"] + first.header["seeds"])
        each = [checkpoints.read(Path(source, f"policy-{seed}.npz")) for seed in seeds]
    policies = [found.policy(load_network(network)) for found in each]
    return Player(name, source, policies, training=Training.of(first))


def _is_planner(found: Any) -> bool:
    """Whether an agent is plain Python: a class, a factory or a function of the observation."""
    from mars_jax.core.policy import makes_planners

    if not isinstance(found, type | types.FunctionType | functools.partial):
        return False
    parameters = inspect.signature(found).parameters.values()
    needed = [p.kind for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    takes_one = len(needed) == 1 and needed[0] != inspect.Parameter.VAR_POSITIONAL
    return takes_one or makes_planners(found)


def load_network(name: str | None) -> Any:
    """Load one of our networks by name, or a module, its class or a function that makes one."""
    if name is None:
        return None
    from mars_jax.agents.networks.modules import NETWORKS

    found = load_object(name) if ":" in name else NETWORKS[checks.choice("network", name, NETWORKS)]
    with blaming(name):
        return found() if inspect.isclass(found) or inspect.isfunction(found) else found


def load_object(name: str) -> Any:
    """Import `module:name`, where the module may be a file."""
    module, _, attribute = name.rpartition(":")
    if not module.endswith(".py"):
        sys.path.insert(0, str(Path.cwd()))
        with blaming(name):
            return pkgutil.resolve_name(name)
    if not (file := Path(module).expanduser()).is_file():
        raise ValueError(f"{name}: there is no file {file}")
    files.check_not_output(file)
    with blaming(name):
        return getattr(_import_file(file.resolve()), attribute)


def _import_file(file: Path) -> types.ModuleType:
    """Import a file and the modules beside it under its own name, whatever else is so named."""
    name = f"{file.stem}_{zlib.crc32(bytes(file)):08x}"
    before = set(sys.modules)
    spec: Any = importlib.util.spec_from_file_location(name, file)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    spec.loader.exec_module(module)
    for added in set(sys.modules) - before:
        neighbour = file.with_name(added.partition(".")[0])
        if neighbour.is_dir() or neighbour.with_suffix(".py").exists():
            del sys.modules[added]
    return module


@contextlib.contextmanager
def blaming(*agents: str) -> Iterator[None]:
    """Turn an error from a user's agent into one line that says where it arose."""
    try:
        yield
    except Exception as error:
        if not (own := [agent for agent in agents if ":" in agent]):
            raise
        sources = (agent.rpartition(":")[0].removesuffix(".py") for agent in own)
        modules = [Path(source.replace(".", "/")).name for source in sources]
        frames = traceback.extract_tb(error.__traceback__)
        places = [f" (line {x.lineno})" for x in frames if Path(x.filename).stem in modules]
        cause = str(error).strip().partition("\n")[0]
        if notes := [n for n in getattr(error, "__notes__", ()) if n.startswith("The planner")]:
            ours = Path(__file__).parents[1]
            own_frames = [x for x in frames if not Path(x.filename).is_relative_to(ours)]
            click.echo("Traceback (most recent call last):", err=True)
            click.echo("".join(traceback.format_list(own_frames[-20:])), err=True, nl=False)
            cause += f" ({notes[0]})"
        raise ValueError(
            f"agent {' or '.join(own)}{''.join(places[-1:])}: {type(error).__name__}: {cause}"
        ) from error
