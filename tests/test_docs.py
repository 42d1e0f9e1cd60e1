import re
import shlex
from pathlib import Path

from support.planning import points
from sweep.core.resources import bundled

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_examples_of_experiments_run(sweep):
    for language, body in blocks("experiments.md"):
        if language == "sh":
            for line in body.splitlines():
                sweep(*shlex.split(line)[1:])
        else:
            sweep.write(body.partition("\n")[0].removeprefix("# "), body)

    assert [row["status"] for row in sweep.results("runs/widths")] == ["ok"] * 16
    rows = sweep.results("runs/mine")
    assert {row["status"] for row in rows} == {"ok"}
    assert sorted(row["taps"] for row in rows if row["series"] == "smooth") == [3, 3, 7, 7]


def test_each_bundled_experiment_is_listed_with_its_points(workdir):
    table = re.findall(
        r"^\| `(\w+)` \| (\d+) \|", (DOCS / "experiments.md").read_text(), re.MULTILINE
    )
    names = [path.stem for path in bundled("sweeps").glob("*.yaml")]
    assert dict(table) == {name: str(len(points(f"+experiment={name}"))) for name in names}


def test_links_lead_to_files():
    pages = [DOCS.parent / "README.md", *DOCS.glob("*.md")]
    links = [(p, link) for p in pages for link in re.findall(r"\]\(([^):#]+)[#)]", p.read_text())]
    assert links
    assert [(p.name, link) for p, link in links if not (p.parent / link).exists()] == []
