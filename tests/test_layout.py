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
