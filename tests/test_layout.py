"""`lint-imports` holds the order of the folders. These hold the rest of the layout."""

import ast
import graphlib

import grimp
from helpers import ROOT

from mars_jax.variants.ids import MEASURES


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("mars_jax", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_a_name_with_an_underscore_stays_in_its_file():
    """Ruff's SLF001 holds attributes to this; imports are held here."""
    for path in (p for top in ("mars_jax", "training") for p in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mars_jax"):
                assert not any(alias.name.startswith("_") for alias in node.names), path


def test_the_evaluation_names_no_measure_of_a_variant():
    for path in (ROOT / "mars_jax" / "evaluation").rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        assert [name for name in MEASURES if name in source] == [], path
