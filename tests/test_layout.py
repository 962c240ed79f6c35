import ast

from helpers import ROOT

LAYERS = ["_host", "core", "render", "variants", "env", "registry", "wrappers", "tasks"]
LAYERS += ["evaluation", "agents", "adapters", "cli", "__main__", "_released"]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mars_jax"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_a_module_imports_only_from_those_before_it():
    package = ROOT / "mars_jax"
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        allowed = LAYERS[: LAYERS.index(layer) + 1]
        assert set(imported_layers(path)) <= set(allowed), path


def test_a_name_with_an_underscore_stays_in_its_file():
    """Ruff's SLF001 holds attributes to this; imports are held here."""
    for path in (p for top in ("mars_jax", "training") for p in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mars_jax"):
                folder = ROOT.joinpath(*node.module.split("."))
                for name in (alias.name for alias in node.names if alias.name.startswith("_")):
                    assert (folder / f"{name}.py").exists() or (folder / name).is_dir(), path
