"""Every Python snippet of the README and the manual runs, a page at a time."""

import json
import re

import numpy as np
import pytest
from helpers import ROOT, import_or_skip
from PIL import Image

from mars_jax import registry

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
NEEDS = {"teams": ["jaxmarl", "pettingzoo"]}


def snippets(name):
    return re.findall(
        r"^```python\n(.*?)^```$", PAGES[name].read_text(encoding="utf-8"), re.M | re.S
    )


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """With the files that the pages take a reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "ENV_CONFIGS", dict(registry.ENV_CONFIGS))
    for folder in tmp_path / "site", tmp_path / "sites":
        folder.mkdir()
        Image.fromarray(np.pad(np.full((32, 32), 254, np.uint8), 4)).save(folder / "map.pgm")
        (folder / "map.yaml").write_text(
            "image: map.pgm\nfree_thresh: 0.196\noccupied_thresh: 0.65\n"
        )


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
