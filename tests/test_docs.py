import re
import shlex
import shutil
from itertools import product
from pathlib import Path

import pytest

from support.checkout import bundled_experiments, clone
from support.planning import points
from support.rows import PUBLISHED, point, row, write_run
from sweep.cli.main import main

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


def write_files(sweep, page):
    """The blocks whose first line is a comment that names their file."""
    for language, body in blocks(page):
        if language != "sh" and body.startswith("# "):
            sweep.write(body.partition("\n")[0].removeprefix("# "), body)


def test_the_readmes_layer_and_function_are_measured_against_the_three_mixers(sweep):
    write_files(sweep, "../README.md")
    for arguments in commands("../README.md"):
        sweep(*arguments, *["max_seq_len=64"] * arguments[0].startswith("+"))
    found = [
        (row["series"], row["backward"], row["status"]) for row in sweep.results("runs/versus")
    ]
    series = ("ours", "cumsum", "hyena/auto", "attention/auto", "mamba/auto")
    assert sorted(found) == sorted(product(series, (False, True), ["ok"]))
    assert (sweep.cwd / "runs/versus/report/index.html").exists()


def test_the_tutorial_leads_from_a_new_layer_through_slurm_to_a_figure(login, monkeypatch):
    login.env |= {"PYTHONPATH": str(clone(login.cwd)), "CUDA_VISIBLE_DEVICES": ""}
    login.env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command compiles the clone anew
    smaller = {
        "cluster=local": ["max_seq_len=256"],
        "cluster=site": ["cluster.device=cpu", "cluster.max_jobs=1"],
        "+experiment=paper": [
            *("params.hidden_dim=128", "params.resolution=16,32"),
            "params.batch_size='64 / ${point:seq_len}'",
        ],
    }
    write_files(login, "tutorial.md")
    printed = ""
    for arguments in commands("tutorial.md"):
        overrides = [override for word in arguments for override in smaller.get(word, ())]
        printed += login(*arguments, *overrides).stdout
        login.slurm.await_idle()  # sooner than `--watch` would notice
    monkeypatch.chdir(login.cwd)
    examples = dict(blocks("tutorial.md"))

    exec(examples["python"], names := {})
    first = {row["series"]: row for row in names["table"].to_pylist()}
    assert first.keys() == {"ours", "hyena/auto", "attention/auto", "mamba/auto"}
    assert {row["status"] for row in first.values()} == {"ok"}
    assert first["ours"]["checked"] == "full"
    assert not {"no_mixing", "mixes_batch"} & {one["kind"] for one in first["ours"]["warnings"]}
    assert "differ in causality" not in printed
    assert re.search(r"\nours +256 .* [1-9][.\d]* KiB ", printed)

    paper = login.results("runs/paper")
    assert [(row["status"], row["backward"]) for row in paper] == [("ok", True)] * 8
    assert all(row["job_id"] for row in paper)
    assert len(points("+experiment=paper", "cluster=local")) == 32  # at its full size

    figure = Path(re.search(r"{(.*)}", examples["latex"])[1]).read_bytes()
    width, height = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", figure).groups()
    assert (float(width) / 72, float(height) / 72) == pytest.approx((5.5, 2.2))
    tables = Path("figure/tables.tex").read_text()
    assert r"\toprule" in tables and all(series in tables for series in first)


def test_the_commands_for_a_gpu_or_a_cluster_are_planned(workdir, sweep):
    for page in ("../README.md", "experiments.md"):
        write_files(sweep, page)
    starts = [
        arguments
        for page in PAGES
        for arguments in commands(page)
        if arguments[0].startswith("+") and page.name != "tutorial.md"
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
    write_files(sweep, "experiments.md")
    for language, body in blocks("experiments.md"):
        if language == "sh":
            sweep(*shlex.split(body)[1:])

    assert [row["status"] for row in sweep.results("runs/widths")] == ["ok"] * 16
    rows = sweep.results("runs/mine")
    assert {row["status"] for row in rows} == {"ok"}
    assert sorted(row["taps"] for row in rows if row["series"] == "smooth") == [3, 3, 7, 7]
    assert len(sweep.json("plan", "+experiment=others")["points"]) == 6


def test_a_backend_and_a_workload_added_by_the_recipe_run(sweep):
    tree = sweep.cwd / "clone"
    sweep.env["PYTHONPATH"] = str(clone(tree))
    for _, body in blocks("extending.md"):
        name, _, place = body.partition("\n")[0].removeprefix("# ").partition(", above ")
        if place:
            added = re.search(r"^(\w+) = ", body, re.MULTILINE)[1]
            text = (tree / name).read_text()
            body = text.replace(f"\n{place} = (", f"\n{body}{place} = ({added}, ")
        sweep.write(tree / name, body)

    assert "direct" in sweep("plan", "+experiment=toys").stdout
    sweep("+experiment=toys", "measure.budget_s=2", "output=run")
    found = {(r["workload"], r["backend"], r["status"], r["checked"]) for r in sweep.results("run")}
    ran = [("fftconv", "direct"), ("hyena", "direct"), ("softmax", "torch")]
    assert found == {(*one, "ok", "full") for one in ran}


def test_each_bundled_experiment_is_listed_with_its_points(workdir):
    table = re.findall(
        r"^\| `(\w+)` \| (\d+) \|", (DOCS / "experiments.md").read_text(), re.MULTILINE
    )
    names = bundled_experiments()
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
