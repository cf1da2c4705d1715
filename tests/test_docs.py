"""The manual's examples run. `make docs` checks its anchors and formulas."""

import re
import runpy
from contextlib import contextmanager, nullcontext
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def links(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    return [page.parent / target for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", prose)]


@contextmanager
def local_cluster():
    import dask
    from dask.distributed import LocalCluster

    settings = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    cluster = LocalCluster(**settings, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"})
    with cluster, dask.config.set(scheduler_address=cluster.scheduler_address):
        yield


@pytest.fixture(autouse=True)
def _leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, capsys):
    script = "\n".join(blocks(page, "python"))
    Path("example.py").write_text(script, "utf-8")  # Tracebacks and Hypothesis read the source.
    with local_cluster() if "Client()" in script else nullcontext():
        exec(compile(script, Path("example.py").resolve(), "exec"), {"__name__": __name__})
    printed = capsys.readouterr().out
    for shown in blocks(page, "output"):
        assert shown in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [target for target in links(page) if not target.exists()] == []


def test_the_readme_lists_each_page():
    assert set(DOCS) <= set(links(ROOT / "README.md"))


def test_the_bounds_in_the_readme_picture_close_on_the_optimum():
    figure = runpy.run_path(str(ROOT / "docs/site/picture.py"))["picture"]()
    upper, optimum, lower = (line.get_ydata()[-1] for line in figure.axes[-1].lines)
    assert (lower, upper) == pytest.approx((optimum, optimum), rel=1e-2)
