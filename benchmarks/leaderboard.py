"""Write the manual's leaderboard: `python -m benchmarks.leaderboard DUNGEONS ROWS`.

DUNGEONS is a folder with the `easy`, `medium`, `complex` and `test` sets of DungeonMaps. ROWS is a
folder for the results. Those that it has already are not played again.
"""

import contextlib
import io
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import mars_jax
from mars_jax import cli, tasks
from mars_jax.host import files

PAGE = Path(__file__).parent.parent / "docs" / "leaderboard.md"
SINGLE = "random frontier utility ppo scout"
TEAM = "--tier large --per-tier 100 --set num_rovers=4"
RADIOS = {"one map": "", "radio 10": " --set radio_range=10"}
INTRODUCTION = """# Leaderboard

These are the scores of the [shipped agents](baselines.md). `python -m benchmarks.leaderboard`
writes this page. Under each table are the commands for its rows; add `--agent` with your own
agent to see it beside them. `moves` is the mean over all episodes, won or not.
"""


class Section(NamedTuple):
    """`rows` has the options of `mars-jax eval` for each label.

    Attributes:
        rivals: two agents, whose ratio on each line is shown too.
    """

    title: str
    text: str
    agents: str
    measures: str
    rows: dict[str, str]
    rivals: tuple[str, str] | None = None


SECTIONS = [
    Section(
        "The tasks",
        "Returns hardly separate good agents, so compare moves, or "
        "[efficiency](evaluation.md#measures).",
        SINGLE,
        "success moves efficiency",
        {f"{x}, {y}": f"--tier {x} --split {y}" for x in tasks.TIERS for y in ("train", "test")},
    ),
    Section(
        "Terrain families",
        "Each has 100 episodes on [fresh terrain](terrain.md#terrain-families).",
        SINGLE,
        "success moves",
        {x: f"--env MarsExplorer-{x}-v0" for x in ("Maze", "Rooms", "Caves", "Mixed")},
    ),
    Section(
        "Waypoints",
        "These are the test sets of 100 DungeonMaps each, from RobustFieldAutonomyLab's "
        "DRL_robot_exploration, as ARiADNE (marmotlab) publishes them. They are played by "
        "[ARiADNE's rules](waypoints.md#ariadnes-rules), and `path_cells` is in pixels. "
        "In `medium`, `img_70` and `img_71` are the same map. It counts once, so that set's "
        "intervals rest on 99 maps. `scout` reads the walls, the unknown ground and the dungeon's "
        "edges, where ARiADNE's network reads only the nodes.",
        "frontier utility tour scout",
        "success path_cells",
        {
            x: f"--env MarsWaypoints-Dungeon-v0 --map DUNGEONS/{x}"
            for x in ("easy", "medium", "complex", "test")
        },
        rivals=("utility", "scout"),
    ),
    Section(
        "DungeonMaps on the grid",
        "The same maps in cells of 8 pixels, with moves of one cell.",
        SINGLE,
        "success moves",
        {
            x: f"--map DUNGEONS/{x} --cell-size 8 --set lidar_range=10"
            for x in ("easy", "medium", "complex")
        },
    ),
    Section(
        "Teams that start apart",
        "Four [rovers](teams.md) play the first 100 large tasks, and a move is a step of the whole "
        "team. With a single rover's agent, each rover runs it alone. Those agents are shown only "
        "here, since from a shared start a deterministic one drives all the rovers along one path.",
        "frontier utility ppo scout minpos coordinated",
        "success moves",
        {name: f"{TEAM} --set spread=True{radio}" for name, radio in RADIOS.items()},
    ),
    Section(
        "Teams that start together",
        "The same teams start in the corner.",
        "minpos coordinated",
        "success moves",
        {name: TEAM + radio for name, radio in RADIOS.items()},
    ),
    Section(
        "Foragers",
        "Each of [our own worlds](forager.md#our-own-worlds) has 20 lives. The searches see the "
        "whole world.",
        "random greedy search_nearest search_oracle",
        "reward_per_step",
        {x: f"--env MarsForager-{x}-v0 --episodes 20" for x in ("TwoBiome", "SquareWave", "Big")},
    ),
]


def play(arguments: list[str], out: Path) -> list[dict]:
    if not out.exists():
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main(["eval", *arguments, "--no-curves", "--out", str(out)])
    return mars_jax.Results.load(out).rows()


def markdown(section: Section, dungeons: str, folder: str) -> str:
    agents, rows, commands = " ".join(f"--agent {x}" for x in section.agents.split()), [], []
    for label, options in section.rows.items():
        commands.append(f"mars-jax eval $agents {options}")
        print(commands[-1], file=sys.stderr)
        arguments = shlex.split(f"{agents} {options}".replace("DUNGEONS", shlex.quote(dungeons)))
        out = Path(folder, f"{section.title}, {label}.jsonl")
        rows += [row | {"tier": label} for row in play(arguments, out)]
    table = mars_jax.table(mars_jax.Results(rows), measures=section.measures.split())
    listing = "\n".join(["```console", f"agents='{agents}'", *commands, "```"])
    ratios = [paired_ratios(section, rows)] if section.rivals else []
    parts = [f"## {section.title}", section.text, table.markdown(), *ratios, listing]
    return "\n\n".join(parts) + "\n"


def paired_ratios(section: Section, rows: list[dict]) -> str:
    measure = section.measures.split()[-1]
    together = [row | {"tier": "all"} for row in rows]
    lines = []
    for each in rows, together:
        sides = ([row for row in each if row["agent"] == name] for name in section.rivals)
        for label, found in mars_jax.compare(*sides).ratios.items():
            lines.append("| {} | {:.3f} | {:.3f} to {:.3f} |".format(label, *found[measure]))
    head = "| maps | {1} ÷ {0}, in `{2}` | paired 95% interval |".format(*section.rivals, measure)
    return "\n".join([head, "|---|---|---|", *lines])


def main(dungeons: str, folder: str) -> None:
    page = "\n".join([INTRODUCTION, *(markdown(each, dungeons, folder) for each in SECTIONS)])
    with files.replacing(PAGE) as scratch:
        scratch.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
