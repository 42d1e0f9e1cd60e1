import pytest

from support.planning import experiment
from sweep.core.errors import InputError

pytestmark = pytest.mark.usefixtures("workdir")

BASE = "workloads: {attention: sdpa}\n"
VALID = BASE + "params: {resolution: 16}\n"
TWINS = "workloads: {a: &a {module: {_target_: m.A}}, b: *a}\nparams: {resolution: 4}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 28))


def doubling(form):
    return (
        VALID + "_0: x\n" + "".join(f"_{n + 1}: {form.replace('N', str(n))}\n" for n in range(30))
    )


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        (BASE + "params: {resolution: 16, hiden_dim: 8}", "params.hiden_dim: .*mean hidden_dim"),
        (BASE + "params: {resolution: 16, grid: double}", "params.grid: no workload of this"),
        (BASE + "params: {resolution: 16, ms: 1}", "params.ms: a fixed column"),
        (BASE + "params: {seq_len: 16}", "params.seq_len: .*Set resolution"),
        (BASE + "params: {resolution: 64..16}", "params.resolution: the range 64..16 is reversed"),
        (BASE + "params: {resolution: 16..}", "lacks an end"),
        (BASE + "params: {resolution: [[16, 32], 8]}", r"\[16, 32\] is a list within.*16x90x160"),
        (BASE + "params: {resolution: 4, batch_size: 8 / ${point:seq_len}}", "needs quotes"),
        (BASE + "params: {resolution: 4, batch_size: 8 / seq_len}", r"as in 64K / \$\{point:"),
        (BASE + "params: {resolution: []}", "params.resolution: the list is empty"),
        (BASE + "params: {resolution: 0}", "0 is zero"),
        (BASE + "params: {resolution: -4}", "-4 is negative"),
        (BASE + "params: {resolution: 1.5}", "1.5 is not a whole number"),
        (BASE + "params: {resolution: true}", "True is not a whole number"),
        (BASE + "params: {resolution: 2**40, data_dim: 3}", "more than 2..62 tokens"),
        (BASE + "cases: {d4: {resolution: 4, data_dim: 4}}", "cases.d4.data_dim: 4 is not one of"),
        (BASE + "params: {resolution: 4, hidden_dim: 8, num_heads: 3}", "3 heads do not divide"),
        (BASE + "params: {resolution: 4, dtype: int8}", "'int8' is not one of bf16"),
        (BASE + "params: {hidden_dim: 8}", "workloads.attention: it needs resolution"),
        ("workloads: {hyna: auto}", "workloads.hyna: .*Did you mean hyena"),
        ("workloads: {attention: spda}", "no backend 'spda'. Did you mean sdpa"),
        ("workloads: {x: {module: {width: 3}}}", "workloads.x.module._target_: expected an import"),
        ("params: {resolution: 4}", "workloads: name at least one"),
        (VALID + "max_seq_len: 8", "max_seq_len: 8 leaves no point"),
        (VALID + "ouput: x", "ouput: unknown key. Did you mean output"),
        (VALID + "measure: {budget: 3}", "measure.budget: unknown key. Did you mean budget_s"),
        (VALID + "measure: {budget_s: -1}", "measure.budget_s: -1 is not a time above zero"),
        (VALID + "cluster: {partiton: a}", "cluster.partiton: .*partition"),
        (VALID + "chains: {auto: [sdpa]}", "chains.auto: a built-in"),
        (VALID + "require: [nvsubq]", "require: no workload of this experiment has"),
        (VALID + "gates: {g: {column: ms}}", "gates.g: a gate needs"),
        (VALID + "gates: {g: {column: ms, max: 1, series: sdpa}}", "series: no series.*~gates.g$"),
        (TWINS + "gates: {g: {column: ms, max: 1, series: b}}", "gates.g: the series b has no"),
        (TWINS.replace("*a", "{<<: *a, reference: {_target_: m.R}}"), "b: .*another reference"),
        (VALID + "description: ${nothing}", "description: .*'nothing' not found"),
        (VALID + "params: {}", "3: params is given twice"),
        ("workloads:\n\thyena: auto", "2: not valid YAML: a tab"),
        ("workloads:\n\xa0\xa0hyena: auto", "2: indented with a no-break space"),
        ("description:\xa0mine\n" + VALID, "1: not valid YAML: a no-break space"),
        ("workloads: [unclosed", "not valid YAML"),
        (b"description: caf\xe9\n", "not UTF-8"),
        ("# nothing\n", "the file is empty"),
        ("- a\n- b", "at the top level"),
        ("a: &a [*a]", "nested deeper"),
        pytest.param(BOMB, "expands past the limit", id="bomb"),
        pytest.param(doubling("${_N}${_N}"), "expand past the limit", id="text bomb"),
        pytest.param(doubling("['${_N}', '${.._N}']"), "expand past the limit", id="list bomb"),
        pytest.param(doubling("${oc.select:_N}${oc.select:_N,x}"), "expand past", id="select bomb"),
        (VALID + "_a: 2024.10\ncluster: {account: '${_a}'}", "account: .*Put it in quotes"),
        (VALID + "_a: ['${_a}']", "leads back to itself"),
        (VALID + "defaults: [mine]", "leads back to itself"),
        (VALID + "common: &c {hidden_dim: 8}", "common: unknown key.*name it _common"),
        (VALID + "---\n" + VALID, "3: not valid YAML: expected a single document"),
        ("workloads: [hyena, mamba]", "workloads: expected `name: value` pairs, not a list"),
        (BASE + "params:\n  resolution:", "params.resolution: expected one value, not nothing"),
        (BASE + "params:\n  resolution: 16, 32", "A list needs brackets"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(yaml, message):
    with pytest.raises(InputError, match=f"^sweeps/mine.yaml:.*{message}"):
        experiment(yaml=yaml)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+experiment=reach_hiden8", "no such experiment.*Did you mean reach_hidden8"),
        ("+experiment=~sweeps/mine.yaml", "~sweeps/mine.yaml: no such experiment"),
        ("cluster=gb20", "no such cluster.*Did you mean gb200"),
        ("hidden_dim=8", "command line: hidden_dim: .*Did you mean params.hidden_dim"),
        ("params.num_heads=3", "command line: params.num_heads: 3 heads"),
        ("params.resolution=64", "no effect. Override cases.d1.resolution"),
        ("cases.é.resolution=4", "Hydra cannot take"),
        ("metric=ms,device_ms", "only a parameter can be an axis"),
        ("params.hidden_dim=[8", "Check its brackets"),
        ("params.hidden_dim", "an override is KEY=VALUE"),
        ("params.hidden_dim=[8,16],[32]", "is a list within a list"),
        ("params.hidden_dim=range(1,9,0)", "the step of a range cannot be zero"),
        ("params.hidden_dim=shuffle(range(1,10000000000))", "more than the limit of 200,000"),
        ("params.batch_size=range(1,100000)", "10,499,895 points, past the limit"),
        ("metric=range(1,5000)", r"metric: \[1, 2, 3, 4, 5, 6, ...\] is several values"),
        pytest.param(f"measure.budget_s={10**400}", "budget_s: .* is not a number", id="10**400"),
        ("~params.nothing", "params.nothing"),
        ("hydra.run.dir=x", "`output` sets the run folder"),
    ],
)
def test_a_bad_override_is_refused_with_the_cause(override, message):
    with pytest.raises(InputError, match=message):
        experiment("+experiment=reach_hidden8", override)


def test_a_key_that_starts_with_an_underscore_is_the_users_own():
    own = "_wide: &wide {hidden_dim: 32}\n_lengths: [4, 8]\n"
    yaml = own + BASE + "params: {<<: *wide, resolution: '${_lengths}'}"
    found = [point.params for point in experiment(yaml=yaml).plan.points]
    assert [(p["hidden_dim"], p["resolution"]) for p in found] == [(32, 4), (32, 8)]


def test_too_many_points_are_refused_before_they_are_made():
    axes = [f"params.{name}=range(1,201)" for name in ("resolution", "hidden_dim", "batch_size")]
    with pytest.raises(InputError, match="8,000,000 points, past the limit of 1,000,000"):
        experiment(*axes, yaml=VALID)
