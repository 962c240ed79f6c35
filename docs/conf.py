"""Sphinx's settings. `uv run --group docs sphinx-build -W docs site` builds the manual."""

project = "mars-jax"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
# The site builds without the extras.
autodoc_mock_imports = ["jaxmarl", "pettingzoo"]
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True

html_theme = "furo"
html_title = "mars-jax"
html_show_copyright = False
