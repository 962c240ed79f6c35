"""The shortest winning routes known for the tasks. They are not proven optimal."""

import functools
import json
from pathlib import Path

FILE = Path(__file__).with_name("best_routes.jsonl")


@functools.cache
def best_routes() -> dict[str, str]:
    """Give the best known moves for each task's id, as U, D, L and R."""
    return {
        row["task"]: row["moves"] for row in map(json.loads, FILE.read_text("utf-8").splitlines())
    }
