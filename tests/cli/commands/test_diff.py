import json

SUB = "(float[n] a, float[n] b) => (float[n] y) { y = Sub (%s) }"


def test_run_finds_what_the_types_do_not_show(cli, write):
    before, after = write(SUB % "a, b"), write(SUB % "b, a", "after.onnx")
    assert cli("diff", before, after).status == 0
    result = cli("diff", before, after, "--run")
    assert result.status == 1
    assert result.rows[0] == "y: equal, float32[n]"
    assert result.rows[1].startswith("output 'y' differs at n=1")
    report = json.loads(cli("diff", before, after, "--run", "--json").out)
    assert (report["ok"], report["values"]["first"], report["values"]["sizes"]) == (False, "y", {"n": 1})
    assert cli("diff", before, after, "--run", "--atol", "100").status == 0


def test_nothing_judged_is_no_success(cli, write):
    name = write("(float[n] x) => (float[n] y) { y = RandomNormalLike (x) }")
    result = cli("diff", name, name, "--run")
    assert result.status == 2
    assert "nothing was judged" in result.out


def test_options_of_runs_need_run(cli, write):
    name = write(SUB % "a, b")
    result = cli("diff", name, name, "--rtol", "0")
    assert result.status == 2
    assert "add --run" in result.err


def test_run_reads_linked_weights(cli, cached):
    path = cached("(float[n, 40] x) => (float[n, 40] y) { y = MatMul (x, w) }")
    assert cli("diff", path, path, "--run").status == 0
