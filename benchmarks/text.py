"""What each view costs: `python -m benchmarks.text [TOKENIZER]`, which needs `tokenizers`.

The replies are those of `frontier` on the first 50 tasks of each tier.
"""

import statistics
import sys
import time
from collections.abc import Callable

import mars_jax
from mars_jax.cli import runtime
from mars_jax.core.state import LETTERS
from mars_jax.evaluation.tables import text_table


def replies(row: dict, view: str, seconds: list[float]) -> list[str]:
    episode, texts = mars_jax.TextEpisode(row["task"], view=view), []
    for letter in row["moves"]:
        direction, began = mars_jax.Action(LETTERS.index(letter)).name, time.perf_counter()
        texts.append(episode.move(direction).text)
        seconds.append(time.perf_counter() - began)
    return texts


def main(tokenizer: str | None = None) -> None:
    runtime.start_jax(cpu_only=True, cache=False)
    sizes: dict[str, Callable[[str], int]] = {"characters": len}
    if tokenizer:
        from tokenizers import Tokenizer

        encode = Tokenizer.from_pretrained(tokenizer).encode
        sizes["tokens"] = lambda text: len(encode(text))
    rows = mars_jax.evaluate(mars_jax.agents.frontier, record_moves=True, num_tasks=50).rows()
    lines = [["an episode's replies", *sizes, "ms a move"]]
    for tier in mars_jax.tasks.TIERS:
        for view in "map", "window", "changes":
            seconds: list[float] = []
            episodes = [replies(row, view, seconds) for row in rows if row["tier"] == tier]
            means = (
                statistics.fmean(sum(map(size, x)) for x in episodes) for size in sizes.values()
            )
            milliseconds = f"{1000 * statistics.median(seconds):.3f}"
            lines.append([f"{tier}, {view}", *(f"{mean:,.0f}" for mean in means), milliseconds])
    print(text_table(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
