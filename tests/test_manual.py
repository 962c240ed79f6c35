"""Every Python snippet and shell command of the README and the manual runs, a page at a time."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import ROOT, import_or_skip, needs_posix
from PIL import Image

import mars_jax
from mars_jax import registry

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
NEEDS = {"teams": ["jaxmarl", "pettingzoo"]}


# Bash expands the words, and these stand-ins print each command in place of running it.
STAND_INS = "".join(
    f"{program}() {{ printf '%s\\t' {program} \"$@\"; echo; }}\n"
    for program in ("mars-jax", "uv", "pip")
)
# Each of these takes an environment or a process of its own. The file is what runs it.
RUN_ELSEWHERE = {
    "uv run mars-jax eval": "tests/test_readme.py",
    "--coordinator": "tests/evaluation/test_devices.py",
    "pip install uv": ".ci/run",
    "uv run pytest": ".ci/run",
    "sphinx-build": ".ci/full",
    "test_with_torch.py": ".ci/full",
    "test_real_trl.py": "tests/adapters/test_real_trl.py",
    "python -m benchmarks": "tests/evaluation/test_throughput.py",
}


def snippets(name, language="python"):
    page = PAGES[name].read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```$", page, re.M | re.S)


def commands(name):
    script = STAND_INS + "".join(snippets(name, "sh"))
    printed = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=True)
    return [line.split("\t")[:-1] for line in printed.stdout.splitlines()]


def on_a_small_budget(command, *words):
    """The same options, with fewer episodes and steps."""
    words = list(words)
    for option, value in ("--episodes", "2"), ("--steps", "64"), ("--per-tier", "1"):
        if option in words:
            words[words.index(option) + 1] = value
    if command == "train" and "--resume" not in words:
        words += ["--steps=64"] * ("--steps" not in words) + ["--ppo=rollout_steps=32"]
    is_chosen = {"--map", "--env", "--private", "rows.csv"} & {*words[:1], *words[:-1]}
    if command in ("eval", "plot") and not is_chosen:
        words += ["--per-tier=2"]
    if command == "bench":
        words += ["--batch=4", "--steps=2", "--runs=1"]
    return command, *words


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """With the files that the pages take a reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "ENV_CONFIGS", dict(registry.ENV_CONFIGS))
    for folder in tmp_path / "site", tmp_path / "sites":
        folder.mkdir()
        Image.fromarray(np.pad(np.full((32, 32), 254, np.uint8), 4)).save(folder / "map.pgm")
        (folder / "map.yaml").write_text(
            "image: map.pgm\nresolution: 0.05\nfree_thresh: 0.196\noccupied_thresh: 0.65\n"
        )
    dungeon = np.full((480, 640, 3), 127, np.uint8)
    dungeon[64:128, 64:400] = 195, 195, 194
    dungeon[80:96, 80:96] = 255, 216, 0
    (tmp_path / "dungeons").mkdir()
    Image.fromarray(dungeon).save(tmp_path / "dungeons" / "img_1.png")
    greys = np.full((500, 500), 127, np.uint8)
    greys[25:150, 75:400] = 195
    greys[75:100, 125:150] = 208
    (tmp_path / "drones").mkdir()
    Image.fromarray(greys).save(tmp_path / "drones" / "1.png")


@pytest.mark.slow
@pytest.mark.parametrize("name", list(filter(snippets, PAGES)))
def test_snippets_run(name, readers_folder):
    for package in NEEDS.get(name, []):
        import_or_skip(package)
    names = {"__name__": "__main__"}
    for code in snippets(name):
        exec(compile(code, f"{name}.md", "exec"), names)
    assert len(names) > 2
    if name == "tutorial":
        trained, wandering = (
            names[x].summary()["small"]["success"] for x in ("results", "wandering")
        )
        assert trained.low > wandering.high


@pytest.fixture
def readers_files(readers_folder):
    """What the shell commands take a reader to have besides."""
    rasterio, models = map(pytest.importorskip, ("rasterio", "inspect_ai.model"))
    shutil.copytree(ROOT / "examples", "examples")
    results = mars_jax.evaluate(mars_jax.agents.random, tiers="small", num_tasks=2)
    for name in "a", "b", "a0", "a1", "a2", "b0", "b1":
        results.save(f"{name}.jsonl")
    grid = {"transform": rasterio.Affine.scale(10, -10), "width": 2600, "height": 2100}
    with rasterio.open("crater.tif", "w", count=1, dtype="uint8", **grid) as raster:
        raster.write(np.ones((1, 2100, 2600), np.uint8))

    @models.modelapi(name="PROVIDER")
    class Provider(models.ModelAPI):
        async def generate(self, *arguments, **options):
            output = models.ModelOutput.for_tool_call("MODEL", "move", {"direction": "up"})
            output.usage = models.ModelUsage()
            return output


@needs_posix
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PAGES if snippets(name, "sh")])
def test_commands_run(name, readers_files, cli):
    assert commands(name)
    for words in commands(name):
        if others := [file for text, file in RUN_ELSEWHERE.items() if text in " ".join(words)]:
            assert (ROOT / others[0]).exists()
            continue
        assert words[0] == "mars-jax"
        status, out, err = cli(*on_a_small_budget(*words[1:]))
        assert status == 0 and out, (words, err)


def test_the_notebook_is_the_tutorial():
    cells = json.loads((ROOT / "examples" / "tutorial.ipynb").read_text(encoding="utf-8"))["cells"]
    code = ["".join(cell["source"]) + "\n" for cell in cells if cell["cell_type"] == "code"]
    assert code == snippets("tutorial")


@pytest.mark.parametrize(
    ("example", "page"),
    [("quickstart", "README"), ("own_game", "extending"), ("own_sensor", "extending")],
)
def test_the_pages_show_the_examples_as_they_are(example, page):
    code = (ROOT / "examples" / f"{example}.py").read_text().partition('"""\n\n')[2]
    assert code in snippets(page)
