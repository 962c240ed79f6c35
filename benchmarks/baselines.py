"""The manual's table of every agent: `python -m benchmarks.baselines [MAP]...`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mars_jax
from mars_jax import agents, tasks
from mars_jax.cli import runtime

AGENTS = ("random", "frontier", "utility", "ppo", "scout")


def grounds(maps: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for tier in tasks.TIERS:
        for split in "train", "test":
            yield f"{tier}, {split}", {"tiers": tier, "split": split}
    for family in "Maze", "Rooms", "Caves", "Mixed":
        yield family, {"env_id": f"MarsExplorer-{family}-v0"}
    for path in maps:
        yield Path(path).stem, {"levels": mars_jax.load_maps(path), "coverage_of": "reachable"}


def cell(agent: str, where: dict[str, Any]) -> str:
    (found,) = mars_jax.evaluate(getattr(agents, agent), **where).summary().values()
    text = f"{100 * found['success'].mean:.3g}%, {found['moves'].mean:,.1f}".removesuffix(
        ".0" if "levels" in where else ""
    )
    efficiency = found["efficiency"].mean if "efficiency" in found else 0
    return text + (f" ({efficiency:.0%})" if efficiency else "")


def main(maps: list[str]) -> None:
    runtime.start_jax(all_cores=True)
    print("| ground |", " | ".join(f"`{agent}`" for agent in AGENTS), "|")
    print("|---" * (len(AGENTS) + 1) + "|")
    for name, where in grounds(maps):
        print(f"| {name} |", " | ".join(cell(agent, where) for agent in AGENTS), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
