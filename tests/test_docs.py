import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.planning import points
from support.rows import PUBLISHED, point, row, write_run
from sweep.cli.main import main
from sweep.core.resources import bundled

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    """The arguments of each `sweep` command that stands on a line of its own."""
    text = (DOCS / page).read_text().replace("\\\n", " ")
    shell = [body for language, body in blocks(page) if language == "sh"]
    lines = [
        *"".join(shell).replace("\\\n", " ").splitlines(),
        *re.findall("^    (.*)", text, re.M),
    ]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("sweep ")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readmes_commands_run(sweep, monkeypatch):
    for arguments in commands("../README.md"):
        if "cluster=gb200" not in arguments:
            sweep(*(re.sub("^max_seq_len=.*", "max_seq_len=16", word) for word in arguments))
    monkeypatch.chdir(sweep.cwd)
    [example] = [body for language, body in blocks("../README.md") if language == "python"]
    exec(example, names := {})
    assert names["table"]["status"].to_pylist() == ["ok"] * 6
    assert Path("wide/index.html").exists()


def test_the_commands_for_a_gpu_or_a_cluster_are_planned(workdir):
    starts = [
        arguments
        for page in PAGES
        for arguments in commands(page)
        if arguments[0].startswith("+") and page.name != "experiments.md"
    ]
    assert starts
    write_run(workdir / "runs" / "first", [point("hyena/auto", 4096)], [])  # for `reuse`
    assert [arguments for arguments in starts if main(["plan", *arguments]) != 0] == []


def test_the_commands_on_results_run(workdir, capsys):
    planned = [point(series, 4096) for series in ("hyena/auto", "attention/sdpa")]
    for name in ("before", "after", "flash_hidden512"):
        write_run(workdir / "runs" / name, planned, [row(one, 1.0) for one in planned])
    for day, name in enumerate(("sunday", "monday", "tuesday"), 1):
        dated = {"run_id": name, "started_at": f"2026-03-0{day}T02:00:00+00:00"}
        rows = [row(planned[0], 1.0, **dated)]
        write_run(workdir / "runs/nightly" / name, planned[:1], rows, run_id=name)
    shutil.copy(PUBLISHED, workdir)
    assert [main(arguments) for arguments in commands("results.md")] == [0] * 6
    printed = capsys.readouterr().out
    assert "B against A: 2 same" in printed
    assert "A: 2 runs, from " in printed
    assert (workdir / "history/history.png").exists()


@pytest.mark.parametrize("page", ["layers.md", "ops.md"])
def test_the_python_examples_give_the_shapes_that_they_state(page):
    stated = 0
    for body in (body for language, body in blocks(page) if language == "python"):
        exec(body, names := {})
        for shape in re.findall(r"y = .*# (\[.*\]) in bf16", body):
            assert (str(list(names["y"].shape)), str(names["y"].dtype)) == (shape, "torch.bfloat16")
            stated += 1
    assert stated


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
    assert len(sweep.json("plan", "+experiment=others")["points"]) == 6


def test_a_backend_and_a_workload_added_by_the_recipe_run(sweep):
    tree = sweep.cwd / "clone"
    for folder in ("src", "configs", "sweeps", "containers", "jobs", "csrc"):
        shutil.copytree(DOCS.parent / folder, tree / folder)
    for _, body in blocks("extending.md"):
        name, _, place = body.partition("\n")[0].removeprefix("# ").partition(", above ")
        if place:
            added = re.search(r"^(\w+) = ", body, re.MULTILINE)[1]
            text = (tree / name).read_text()
            body = text.replace(f"\n{place} = (", f"\n{body}{place} = ({added}, ")
        sweep.write(tree / name, body)
    sweep.env["PYTHONPATH"] = str(tree / "src")

    assert "direct" in sweep("plan", "+experiment=toys").stdout
    sweep("+experiment=toys", "measure.budget_s=2", "output=run")
    found = {(r["workload"], r["backend"], r["status"], r["checked"]) for r in sweep.results("run")}
    ran = [("fftconv", "direct"), ("hyena", "direct"), ("softmax", "torch")]
    assert found == {(*one, "ok", "full") for one in ran}


def test_each_bundled_experiment_is_listed_with_its_points(workdir):
    table = re.findall(
        r"^\| `(\w+)` \| (\d+) \|", (DOCS / "experiments.md").read_text(), re.MULTILINE
    )
    names = [path.stem for path in bundled("sweeps").glob("*.yaml")]
    assert dict(table) == {name: str(len(points(f"+experiment={name}"))) for name in names}


def test_links_lead_to_files_and_headings():
    links = [
        (page.parent / (file or page.name), anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text())
    ]
    assert links
    assert [file for file, _ in links if not file.exists()] == []
    assert [
        (file, anchor) for file, anchor in links if anchor and anchor not in anchors(file)
    ] == []
