"""Write the leaderboard: `python -m benchmarks.leaderboard DUNGEONS BUILDINGS DRONES ROWS`.

DUNGEONS is a folder with the `easy`, `medium`, `complex` and `test` sets of DungeonMaps. BUILDINGS
has the ROS maps that the page names, and DRONES has MARVEL's test maps. ROWS is a folder for the
results. Those that it has already are not played again.
"""

import contextlib
import io
import math
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import mars_jax
from mars_jax import cli, tasks
from mars_jax.evaluation.caveats import fallback_counts
from mars_jax.evaluation.intervals import Estimate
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
        by: "level" gives each map a line of its own.
    """

    title: str
    text: str
    agents: str
    measures: str
    rows: dict[str, str]
    rivals: tuple[str, str] | None = None
    by: str = "tier"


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
        "Real buildings",
        "Each map is played [in metres](waypoints.md#any-map-in-metres) from five random starts. "
        "The eight with numbers are floor plans of the KTH campus (Aydemir, Jensfelt and "
        "Folkesson, 2012), as castacks/MapEx has them, at 0.1 m a cell. `csail` and "
        "`freiburg-079` were built from laser logs of the Radish collection, at 5 cm. `rosbot` is "
        "from DominikN/rosbot-test, and `depot` from Nav2. `scout` trained on none of them.",
        "utility scout",
        "success path_m",
        {"all": "--env MarsWaypoints-v0 --map BUILDINGS --start random --episodes 5"},
        rivals=("utility", "scout"),
        by="level",
    ),
    Section(
        "Generated buildings",
        "Each [terrain](waypoints.md#generated-buildings) has 100 episodes.",
        "utility scout",
        "success path_m",
        {
            x: f"--env MarsWaypoints-v0 --set terrain={x} --split test"
            for x in ("offices", "warehouse", "rooms", "caves", "maze")
        },
        rivals=("utility", "scout"),
    ),
    Section(
        "Drones",
        "These are the 100 test maps of marmotlab/MARVEL, played by [its rules](drones.md#marvels-"
        "rules) with a field of view of 120°. As in its script, the means take in the episodes "
        "that were not won. `scout` trained on MARVEL's training maps, and on none of these. "
        "A third party's run of MARVEL's released network drove 510, 350 and 285 m, and won 99 "
        "each time; [that is not our measurement](drones.md#from-marvels-maps-to-a-table).",
        "frontier utility coordinated scout",
        "success longest_path_m",
        {
            f"{x} rovers": f"--env MarsWaypoints-Drones-v0 --map DRONES --set num_rovers={x}"
            for x in (2, 4, 8)
        },
        rivals=("coordinated", "scout"),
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


def markdown(section: Section, maps: dict[str, str], folder: str) -> str:
    """Play a section and write it out. `maps` has the folder for each name in capitals."""
    agents = " ".join(f"--agent {x}" for x in section.agents.split())
    rows = []
    commands = []
    for label, options in section.rows.items():
        commands.append(f"mars-jax eval $agents {options}")
        print(commands[-1], file=sys.stderr)
        located = re.sub("|".join(maps), lambda name: shlex.quote(maps[name[0]]), options)
        out = Path(folder, f"{section.title}, {label}.jsonl")
        rows += [row | {"tier": label} for row in play(shlex.split(f"{agents} {located}"), out)]
    table = mars_jax.table(mars_jax.Results(rows), by=section.by, measures=section.measures.split())
    listing = "\n".join(["```console", f"agents='{agents}'", *commands, "```"])
    ratios = [paired_ratios(section, rows)] if section.rivals else []
    parts = [f"## {section.title}", section.text, table.markdown(), *ratios, listing]
    return "\n\n".join(parts) + "\n"


def paired_ratios(section: Section, rows: list[dict]) -> str:
    measure = section.measures.split()[-1]
    first, second = ([row for row in rows if row["agent"] == name] for name in section.rivals)
    compared = mars_jax.compare(first, second, by=section.by)
    ratios = {label: found[measure] for label, found in compared.ratios.items()}

    def line(label: str, ratio: Estimate, rows: list[dict]) -> str:
        made, moves = fallback_counts(rows)
        return "| {} | {:.3f} | {:.3f} to {:.3f} | {:.2%} |".format(label, *ratio, made / moves)

    head = "| maps | {1} ÷ {0}, in `{2}` | paired 95% interval | moves by the fallback |"
    lines = [head.format(*section.rivals, measure), "|---|---|---|---|"]
    for label, ratio in ratios.items():
        lines.append(line(label, ratio, [row for row in second if row[section.by] == label]))
    return "\n".join([*lines, line("mean", mean_of(list(ratios.values())), second)])


def mean_of(estimates: list[Estimate]) -> Estimate:
    """The mean of independent estimates, whose errors add as squares."""
    count = len(estimates)
    mean = sum(each.mean for each in estimates) / count
    error = math.hypot(*((each.high - each.low) / 2 for each in estimates)) / count
    return Estimate(mean, mean - error, mean + error)


def main(dungeons: str, buildings: str, drones: str, folder: str) -> None:
    maps = {"DUNGEONS": dungeons, "BUILDINGS": buildings, "DRONES": drones}
    page = "\n".join([INTRODUCTION, *(markdown(each, maps, folder) for each in SECTIONS)])
    with files.replacing(PAGE) as scratch:
        scratch.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
