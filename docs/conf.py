"""The settings of Sphinx for `make docs`. The site's first page is README.md."""

import re

project = "hpcgen"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
html_theme = "furo"
html_title = project
html_show_copyright = False
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst"]
smartquotes = False  # which would turn the -- of an option into a dash
myst_heading_anchors = 4
autodoc_typehints = "none"  # the docstrings have the types
napoleon_use_ivar = True
autodoc_default_options = {
    "exclude-members": "set_fit_request, set_score_request"
}  # scikit-learn's


def add_contents(app, name, source):
    """Give the site the pages that the README's table lists, in that order."""
    if name == root_doc:
        pages = re.findall(r"\]\(([\w/-]+)\.(?:md|rst)\)", source[0].partition("## Manual")[2])
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *pages, "```"])


def setup(app):
    app.connect("source-read", add_contents)
