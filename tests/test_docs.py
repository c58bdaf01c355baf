"""The manual and the tutorial match the code."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT

import glorot

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_key_table_matches_the_schema():
    expected = runpy.run_path(str(ROOT / "scripts/update_key_table"))["render_page"]()
    assert (ROOT / "docs/settings.md").read_text("utf-8") == expected


def test_api_page_lists_each_public_name_and_only_existing_members():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert set(re.findall(r"`glorot\.(\w+)", text)) == set(glorot.__all__)
    assert all(getattr(glorot, name).__doc__ for name in glorot.__all__)
    run_members = {*dir(glorot.Run), *glorot.Run.__dataclass_fields__}
    assert set(re.findall(r"`run\.(\w+)", text)) <= run_members
    assert set(re.findall(r"`runs\.(\w+)", text)) <= set(dir(glorot.RunCollection))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{path}#{anchor}"


def test_tutorial_runs_at_a_tiny_size():
    notebook = nbformat.read(ROOT / "examples/tutorial.ipynb", as_version=4)
    (cell,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    cell.source += "\nsettings |= {'width': 16, 'updates': 2, 'dataset.held_out': 50}"
    cell.source += "\nimport glorot.plots.run_plots as plots; plots.refresh_run_plots = id"
    for cell in notebook.cells:  # in this process, to save the workers' start-up time
        cell.source = cell.source.replace("glorot.sweep(", "glorot.sweep('hydra/launcher=basic',")
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": Path.cwd()}}).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = {
        cell.source: {
            kind: data for each in cell.outputs for kind, data in each.get("data", {}).items()
        }
        for cell in cells
    }
    plot_outputs = [outputs[source] for source in outputs if source.endswith(".plot()")]
    assert plot_outputs and all("image/png" in output for output in plot_outputs)
    broken, rescaled = (outputs[cell.source]["text/plain"] for cell in cells[-2:])
    assert "vanishing" in broken and rescaled == "[]"
