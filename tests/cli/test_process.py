"""The command as a process: status 1 is a failed gate, and every other failure a 2."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest

import rankgauge as rg

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full"),
    pytest.mark.slow,
]

EVAL = "eval log.csv --label click --score new -m mse --no-diagnosis"
FAILED_GATE = f"{EVAL} --gate 'mse < 0'"
PROPENSITY = "propensity log.csv --label click --position weight --method ctr --where 'user >= 0'"
PROPENSITY += " --min-clicks 5"


@pytest.fixture
def shell(log, tmp_path):
    """Runs a line of Bash; gives its status, its output and its messages but that of compiling."""
    pl.DataFrame(log).write_csv(tmp_path / "log.csv")

    def run(line, **environment):
        script = f'set -o pipefail; rankgauge() {{ "$0" -m rankgauge "$@"; }}; {line}'
        done = subprocess.run(
            ["bash", "-c", script, sys.executable],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path)} | environment,
            capture_output=True,
            text=True,
        )
        said = [own for own in done.stderr.splitlines() if not own.startswith("Compiling")]
        return done.returncode, done.stdout, said

    return run


@pytest.mark.parametrize(
    ("redirect", "cause"),
    [(">/dev/full", "No space left on device"), (">&-", "Bad file descriptor")],
)
@pytest.mark.parametrize(
    "arguments",
    ["--help", "eval -h", "--version", "metrics", PROPENSITY, FAILED_GATE, f"{EVAL} --format csv"],
)
def test_output_that_cannot_be_written(arguments, redirect, cause, shell):
    status, _, said = shell(f"rankgauge {arguments} {redirect}")
    errors = [line for line in said if not line.startswith("Gate failed")]
    assert (status, errors) == (2, [f"Error: Cannot write to standard output: {cause}."])


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", ["eval --help", f"{EVAL} --by weight --format json"])
def test_output_that_is_cut_short(arguments, unbuffered, shell):
    found = shell(f"ulimit -f 1; rankgauge {arguments} >out", PYTHONUNBUFFERED=unbuffered)
    assert found == (2, "", ["Error: Cannot write to standard output: File too large."])


@pytest.mark.parametrize("redirect", ["2>/dev/full", "2>&-"])
def test_messages_that_cannot_be_written(redirect, shell):
    assert shell(f"rankgauge --nonsense {redirect}")[:2] == (2, "")
    assert shell(f"rankgauge --version {redirect}")[0] == 0
    status, out, _ = shell(f"rankgauge {FAILED_GATE} --format json {redirect}")
    assert (status, json.loads(out)["gates"][0]["passed"]) == (2, False)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("--help", 0), ("--version", 0), ("metrics", 0), ("--nonsense", 2), (FAILED_GATE, 1)],
)
def test_a_reader_that_has_left_changes_no_status(arguments, status, shell):
    assert shell(f"exec 3> >(:); wait $!; rankgauge {arguments} >&3 2>&3")[0] == status


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        ("MemoryError()", 2, "Error: Out of memory."),
        ("KeyError('x')", 2, "Error: Unexpected KeyError: 'x'."),
        ("pl.exceptions.PanicException('a\\nb')", 2, "Error: Unexpected PanicException: a."),
        ("EOFError('end')", 2, "Error: Unexpected EOFError: end."),
        ("OSError(32, 'Broken pipe')", 2, "Error: Unexpected BrokenPipeError"),
        ("typer.Abort()", 2, "Error: Unexpected Abort"),
        ("typer.TyperException('No')", 2, "Error: No"),
        ("KeyboardInterrupt()", 130, "Stopped by Ctrl-C."),
    ],
)
def test_a_crash(error, status, message, shell, tmp_path):
    (tmp_path / "crash.py").write_text(f"""
import polars as pl, typer, textwrap, rankgauge.cli
def fill(*_): raise {error}
textwrap.fill = fill
rankgauge.cli.main()
""")
    found, _, (line,) = shell('"$0" crash.py metrics')
    assert (found, line[: len(message)]) == (status, message)


@pytest.mark.parametrize("library", ["typer", "numba"])
def test_a_broken_installation(library, shell, tmp_path):
    (tmp_path / f"{library}.py").write_text("raise ImportError('it is damaged')")
    status, _, (line,) = shell(f"rankgauge {EVAL}")
    assert (status, "ImportError: it is damaged" in line) == (2, True)
    assert f'{library}.py", line 1' in "".join(shell(f"rankgauge {EVAL}", PYTHONDEVMODE="1")[2])


@pytest.mark.parametrize("arguments", [["evl"], ["eval"], ["metrics", "\u202e\x1b"], ["--\u202e"]])
def test_a_wrong_command_line_gets_one_line(arguments, command):
    status, out, err = command(*arguments)
    assert (status, out, err[:7], err[:-1].isprintable()) == (2, "", "Error: ", True)


def test_no_arguments_show_the_help(command):
    status, _, err = command()
    assert (status, "\nCommands:\n" in err) == (2, True)


DEEP_ROW = '{"y": 1, "s": 1, "x": ' + "[" * 100_000 + "]" * 100_000 + "}\n"
DEEP = {
    "lists.toml": "label = " + "[" * 2_000 + "]" * 2_000,
    "tables.toml": "[" + "a." * 2_000 + "a]",
    "pipeline.config": "a {" * 2_000 + "}" * 2_000,
    "first.jsonl": DEEP_ROW,
    "late.jsonl": '{"y": 0, "s": 0}\n' * 20_000 + DEEP_ROW,
}


@pytest.mark.parametrize("memory_limit", [None, 1])
@pytest.mark.parametrize("name", DEEP)
def test_deep_nesting_is_bad_input(name, memory_limit, tmp_path):
    (path := tmp_path / name).write_text(DEEP[name])
    source, config = (path, None) if path.suffix == ".jsonl" else ({"y": [0], "s": [0]}, path)
    with pytest.raises(rg.InputError, match=f"{name}.* nested (too deeply|more than 64 deep)"):
        rg.evaluate(source, config=config, label="y", score="s", memory_limit=memory_limit)


def test_deep_nesting_in_a_flag(command):
    status, _, err = command("eval", "log.csv", "--column", DEEP["lists.toml"])
    assert (status, "--column is nested too deeply" in err) == (2, True)
