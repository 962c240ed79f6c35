"""How time and memory grow with the batch and the map: `python -m benchmarks.scaling PLOT`."""

import click
import matplotlib.figure

import mars_jax
from mars_jax import tasks
from mars_jax.cli import runtime
from mars_jax.evaluation import throughput
from mars_jax.evaluation.tables import text_table


def against_batch(plot: str) -> None:
    usual = throughput.usual_batch()
    batches = [usual // 64, usual // 16, usual // 4, usual, usual * 4, usual * 10]
    figure = matplotlib.figure.Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    lines = [["", "batch", "ns/step", "B/episode"]]
    for color, (tier, env_id) in enumerate(tasks.TIERS.items()):
        for stream, style in zip(throughput.STREAMS, ("o-", "s--"), strict=True):
            subject = throughput.subject(mars_jax.make(env_id), stream)
            found = [throughput.measure(subject, batch) for batch in batches]
            rates = [measured.steps_per_second for measured in found]
            axes.loglog(batches, rates, f"C{color}{style}", markersize=4, label=f"{tier}, {stream}")
            lines += [
                [
                    f"{tier}, {stream}",
                    str(m.batch),
                    f"{1e9 / m.steps_per_second:.0f}",
                    f"{m.peak_bytes / m.batch:.0f}",
                ]
                for m in (found[3], found[5])
            ]
    axes.set(xlabel="batch size", ylabel="steps a second", title=throughput.hardware())
    axes.grid(which="both", alpha=0.2)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(plot, dpi=110)
    print(text_table(lines))


def against_area() -> None:
    """Large's sensor and density of obstacles, on ever larger maps."""
    lines = [["side", "obstacles", "ns/step/cell", "B/episode/cell"]]
    for side in 41, 64, 128, 256, 512, 1024:
        count = round(30 * side**2 / 41**2)
        env = mars_jax.make(tasks.TIERS["large"], grid_size=side, num_obstacles=count)
        found = throughput.measure(
            throughput.subject(env, "uniform"), throughput.usual_batch() // 4, steps=20
        )
        costs = 1e9 / found.steps_per_second, found.peak_bytes / found.batch
        lines.append([str(side), str(count), *(f"{cost / side**2:.2f}" for cost in costs)])
    print(text_table(lines))


@click.command(help=__doc__)
@click.argument("plot")
def main(plot: str) -> None:
    runtime.start_jax(all_cores=True, cache=False)
    against_area()
    against_batch(plot)


if __name__ == "__main__":
    main()
