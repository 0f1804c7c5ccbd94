import io
import json
import sys
from contextlib import redirect_stderr
from unittest.mock import ANY

import pytest

from arena.cli import main
from arena.sandbox import selftest
from arena.testing import get_sandbox_error

from support.commands import COIN, COUNTER, run_arena, write_file

PRICES = '[[markets]]\nname = "stocks"\nkind = "prices"\nsteps = 100\nfee = 0.01\n'
PUBLIC_HISTORY = '[[markets]]\nname = "ecb"\nkind = "historical"\ndataset = "ecb"\nsteps = 50\n'
LONG_COIN = COIN.replace("200", "50_000")
COUNTER_TEMPLATE = """
import numpy as np, arena

class Counter(arena.Agent):
    {attribute}

    def __init__(self, market):
        {setup}
        self.counts = np.ones(market.n_assets)

    def allocate(self):
        return self.counts / self.counts.sum()

    def observe(self, step):
        self.counts += {increment}
"""


def create_class_source(attribute="", setup="", increment="step.payoffs"):
    return COUNTER_TEMPLATE.format(attribute=attribute, setup=setup, increment=increment)


def create_function_source(*lines):
    """Return an `allocate` that runs `lines`, from line 3, and then returns uniform weights."""
    body = "".join(f"    {line}\n" for line in lines)
    uniform = "    return [1 / history.shape[1]] * history.shape[1]\n"
    return f"import os, time, numpy as np\ndef allocate(history):\n{body}{uniform}"


def create_busy_source(seconds):
    return create_function_source(
        f"end = time.process_time() + {seconds}", "while time.process_time() < end: pass"
    )


def check_path(path, *options, rules=COIN):
    write_file("tournament.toml", rules)
    isolation_options = ["--trust"] if get_sandbox_error() else []
    result = run_arena("check", path, "--format", "json", *isolation_options, *options)
    assert result.out, result.err
    payload = json.loads(result.out)
    assert result.status == (0 if payload["passed"] else 1)
    return payload


def check_source(source, *options, rules=COIN):
    payload = check_path(write_file("entry.py", source), *options, rules=rules)
    assert payload["passed"] == (not payload["faults"])
    return payload


def test_check_needs_only_tournament_file_and_writes_nothing(working_directory):
    rules = f'submissions = "not-shared"\n{COIN}\n[[agents]]\nuse = "private.py"\n{PRICES}'
    payload = check_source(COUNTER, rules=rules)
    assert payload["passed"]
    steps = [(timing["market"], timing["steps_played"]) for timing in payload["timings"]]
    assert steps == [("coin", 200), ("stocks", 100)]
    assert {path.name for path in working_directory.iterdir()} == {"entry.py", "tournament.toml"}


@pytest.mark.parametrize(
    ("source", "rules"),
    [
        (COUNTER, COIN + PRICES + PUBLIC_HISTORY),
        (create_class_source(increment="self.rng.random(2)", setup="self.rng = market.rng"), COIN),
        (create_class_source("families = ['arrow']"), f'scoring = "share"\n{COIN}{PRICES}'),
        (
            create_class_source(
                "feedback = 'market'", increment="step.market_weights * step.share"
            ),
            f'allow_feedback = ["market"]\n{COIN}[[agents]]\nuse = "imitator"',
        ),
        (COUNTER, COIN + '[[agents]]\nuse = "imitator"'),
    ],
    ids=["public history", "random", "skipped market", "interactive", "interactive baseline"],
)
def test_scores_equal_tournament_scores(source, rules):
    options = "--seed", 5, "--episodes", 3, "--in-process"
    payload = check_source(source, *options, rules=rules)
    result = run_arena("tournament", "--agent", "entry.py", "--jobs", 1, "--format=json", *options)
    rows = [row for row in result.json["standings"] if row["mode"] == "free-for-all"]
    expected = {(row["market"], row["agent"]): row for row in rows}
    assert payload["score"] == pytest.approx(expected["all", "entry"]["score"])
    assert len(payload["standings"]) == sum(market != "all" for market, _ in expected)
    for row in payload["standings"]:
        for key in ("score", "regret", "regret_score", "survival", "episodes"):
            assert row[key] == pytest.approx(expected[row["market"], row["agent"]][key])


def test_scores_do_not_depend_on_speed():
    fast = check_source(create_function_source(), "--in-process")
    slow = check_source(create_busy_source(2e-4), "--in-process", "--seconds", 30)
    assert slow["standings"] == fast["standings"]
    assert {row["episodes"] for row in fast["standings"]} == {4}


def test_entry_that_exceeds_seconds_gets_no_score():
    rules = COIN.replace("200", "10_000")
    payload = check_source(create_busy_source(1e-3), "--in-process", "--seconds", 0.1, rules=rules)
    assert (payload["passed"], payload["score"], payload["standings"]) == (True, None, [])
    assert "Raise --seconds" in payload["notes"][0]


FAULTS = [
    (create_function_source("return [0.3, 0.3]"), "invalid", 0, 2, "weights / weights.sum()"),
    (create_function_source("return [1.5, -0.5]"), "invalid", 0, 2, "short selling"),
    (create_function_source("return [np.nan, 1]"), "invalid", 0, 2, "empty history"),
    (create_function_source("return [1.0]"), "invalid", 0, 2, "n_assets"),
    (create_function_source("return [0, 0]"), "invalid", 0, 2, "nothing to count"),
    (create_function_source("return [0.5 * (len(history) < 9)] * 2"), "invalid", 9, 2, "underflow"),
    (create_function_source("breakpoint()"), "crashed", 0, ANY, "--in-process"),
    (create_function_source("return None"), "invalid", 0, 2, "return weights"),
    (create_function_source("history[-1]"), "crashed", 0, 3, "history is empty"),
    (create_function_source("if len(history) == 7: history[0] = 0"), "crashed", 7, 3, ".copy()"),
    (create_class_source(increment="self.market.fee"), "crashed", 0, 15, "self.market = market"),
    (
        create_class_source("feedback = 'bandit'", increment="step.payoffs[0]"),
        "crashed",
        0,
        15,
        "None",
    ),
    (create_function_source("return ("), "crashed", None, 3, ""),
    ("import sys\nsys.exit()", "crashed", None, 2, "__main__"),
    ("x = 1", "invalid", None, None, "arena new"),
    (create_class_source("feedback = 'market'"), "invalid", None, None, "feedback"),
    (create_class_source("families = ['prices']"), "sat-out", None, None, "families"),
]


def test_each_fault_is_reported_once_with_step_line_and_hint():
    for i, (source, *_) in enumerate(FAULTS):
        write_file(f"entries/entry_{i:02}.py", source)
    entries = check_path("entries")["entries"]
    for entry, (source, *expected, hint) in zip(entries, FAULTS, strict=True):
        assert [[f["kind"], f["step"], f["line"]] for f in entry["faults"]] == [expected], source
        assert hint in entry["faults"][0]["advice"], source


@pytest.mark.parametrize("options", [[], ["--in-process"]])
def test_randomness_at_module_level_is_detected(options):
    source = create_function_source("if len(history) > 250: return [WEIGHT, 1 - WEIGHT]")
    source += "WEIGHT = 0.25 + int.from_bytes(os.urandom(6)) / 2**49"
    (fault,) = check_source(source, *options, rules=COIN.replace("200", "300"))["faults"]
    assert (fault["kind"], fault["step"]) == ("unrepeatable", 251)


@pytest.mark.parametrize(
    ("scores", "cash", "expected"),
    [
        ("1 / window.std(axis=0)", "false", "flat prices"),
        (
            "(window.sum(axis=0) >= window.sum(axis=0).max(initial=0)) * 1.0",
            "false",
            "falling prices",
        ),
        ("window.sum(axis=0).clip(0)", "true", "falling prices"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_edge_cases_fill_long_look_back(scores, cash, expected):
    source = create_function_source(
        "if len(history) >= 250:",
        "    window = np.log(history[-250:])",
        f"    scores = {scores}",
        "    return scores / scores.sum()",
    )
    market = f'[[markets]]\nkind = "prices"\nsteps = 260\nn_assets = 20\ncash = {cash}\n'
    rules = f'{market}[[agents]]\nuse = "constant"'
    (fault,) = check_source(source, "--in-process", rules=rules)["faults"]
    assert fault["step"] == 250
    assert expected in fault["places"]


def test_parameters_reach_the_constructor():
    write_file("entry.py", COUNTER)
    payloads = [check_path(path, "--in-process") for path in ("entry", "entry.py:prior=1e9")]
    assert [payload["agent"] for payload in payloads] == ["entry", "entry.py:prior=1e9"]
    assert payloads[0]["standings"][0]["regret"] < 5 < payloads[1]["standings"][0]["regret"]


def test_directory_of_entries_gives_a_row_each():
    write_file("entries/valid/agent.py", COUNTER)
    write_file("entries/broken.py", create_function_source("return [0.3, 0.3]"))
    write_file("tournament.toml", COIN)
    result = run_arena("check", "entries", "--in-process")
    assert result.status == 1
    assert "weights sum to 0.6" in result.out
    assert "1 of 2 passed" in result.out
    single = check_path("entries/valid", "--in-process")
    assert check_path("entries", "--in-process")["entries"][1]["standings"] == single["standings"]


def test_faults_show_traceback_and_escaped_output():
    source = create_function_source(
        r"print('[bold]\x1b[2J at', len(history))",
        "if history.shape[1] == 6: return [0.1] * 6",
        "if len(history) == 3: 1 / 0",
        "if len(history) > 10**6: import pandas",
    )
    write_file("tournament.toml", f"packages = []\n{COIN}{PRICES}")
    result = run_arena("check", write_file("entry.py", source), "--in-process")
    assert result.status == 1
    for expected in (
        "ZeroDivisionError: division by zero (crashed at step 3)",
        'File "entry.py", line 5, in allocate',
        r"[bold]\x1b[2J at 3",
        "weights sum to 0.6",
        "'pandas' is not allowed",
        "entry has 3 faults",
    ):
        assert expected in result.out
    assert "session.py" not in result.out


def test_forbidden_import_that_also_runs_is_one_fault():
    rules = 'packages = ["pandas"]\n' + COIN
    (fault,) = check_source("import scipy\n" + COUNTER, rules=rules)["faults"]
    assert (fault["file"], fault["line"], fault["code"]) == ("entry.py", 1, "package-not-allowed")


def test_infinite_loop_times_out_once():
    rules = COIN + PRICES + "[limits]\nstep_seconds = 0.1"
    source = create_function_source("while len(history) == 9: pass")
    (fault,) = check_source(source, rules=rules)["faults"]
    assert (fault["kind"], fault["step"], fault["line"]) == ("timeout", 9, 3)
    assert fault["places"] == ["coin"]


def test_slow_entry_is_stopped_early_and_projected():
    payload = check_source(create_busy_source(0.01), "--seconds", 9, rules=LONG_COIN)
    (timing,) = payload["timings"]
    assert timing["steps_played"] < 100
    assert timing["episode_seconds"] == pytest.approx(500, rel=0.2)
    assert [fault["kind"] for fault in payload["faults"]] == ["timeout"]


def test_constructor_counts_toward_episode_time():
    source = create_class_source(setup="sum(range(5_000_000))")
    (timing,) = check_source(source, "--episodes", 1)["timings"]
    assert timing["episode_seconds"] > 3 * 200 * timing["step_seconds"]


def test_single_slow_step_is_not_extrapolated():
    source = create_busy_source("0.4 * (len(history) == 1)")
    rules = COIN.replace("200", "2_000")
    assert check_source(source, "--in-process", "--seconds", 0.3, rules=rules)["passed"]


@pytest.mark.parametrize(
    "market",
    [
        'kind = "arrow-markov"\nsteps = 1_000_000_000',
        'kind = "arrow-shifting"\nregimes = [{steps = 600_000_000}, {steps = 400_000_000}]',
    ],
)
def test_very_long_market_is_shortened_but_reports_real_length(market):
    source = create_class_source(setup="assert market.steps == 10**9")
    rules = f'[[markets]]\n{market}\n[[agents]]\nuse = "bayes"'
    (fault,) = check_source(source, "--in-process", "--seconds", 0.3, rules=rules)["faults"]
    assert fault["reason"].startswith("all 1,000,000,000 steps would take")


def test_advice_needs_several_episodes_and_uses_trading_terms():
    source = create_function_source("return np.eye(6)[len(history) % 6]")
    write_file("tournament.toml", f'{PRICES}[[agents]]\nuse = "buy-and-hold"')
    command = "check", write_file("entry.py", source), "--in-process", "--episodes"
    assert "No advice on stocks" in run_arena(*command, 1).out
    assert "stocks: Transaction costs" in run_arena(*command, 10).out


def test_following_advice_improves_on_starter(working_directory):
    rules = '[[markets]]\nkind = "arrow-shifting"\nsteps = 2_000\nshifts = 4\n'
    options = "--against", "robust-bayes", "--episodes", 10, "--in-process"
    run_arena("new", "starter")
    starter = check_source((working_directory / "starter.py").read_text(), *options, rules=rules)
    assert starter["gaps"][0]["weakness"] == "slow-to-adapt"
    assert "`market.models`" in starter["rivals"]["robust-bayes"]
    source = create_class_source(increment="step.payoffs - 0.02 * self.counts + 0.01")
    assert check_source(source, *options, rules=rules)["score"] > starter["score"] + 10


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["missing.py"], "does not exist"),
        (["bayes"], "does not exist"),
        (["empty"], "holds neither"),
        (["tournament.toml"], "not a submission"),
        (["entry.py", "--tournament", "shiftin"], "did you mean 'shifting'"),
        (["entry.py", "--against", "bays"], "did you mean 'bayes'"),
        (["entry.py", "--against", "entry.py"], "installed agent"),
        (["entry.py", "--seconds", "nan"], "--seconds"),
        (["entry.py", "--episodes", "0"], "--episodes"),
    ],
)
def test_invalid_input_exits_with_status_2(working_directory, arguments, expected):
    (working_directory / "empty").mkdir()
    write_file("entry.py", COUNTER)
    write_file("tournament.toml", COIN)
    result = run_arena("check", *arguments)
    assert (result.status, result.out) == (2, "")
    assert expected in result.err


@pytest.mark.parametrize(
    ("is_terminal", "answer", "status"), [(False, "y", 2), (True, "", 2), (True, "y", 1)]
)
def test_running_without_sandbox_needs_confirmation(
    working_directory, monkeypatch, is_terminal, answer, status
):
    class FakeStream(io.StringIO):
        def isatty(self):
            return is_terminal

    marker_path = working_directory / "marker"
    write_file("tournament.toml", COIN)
    write_file("entry.py", f"open({str(marker_path)!r}, 'w').close()")
    monkeypatch.setattr(selftest, "get_sandbox_error", lambda: "the sandbox needs Linux")
    monkeypatch.setattr(sys, "stdin", FakeStream(answer + "\n"))
    monkeypatch.setattr(sys, "argv", ["arena", "check", "entry.py"])
    with redirect_stderr(FakeStream()) as stderr, pytest.raises(SystemExit) as exit_info:
        main()
    assert exit_info.value.code == status
    assert marker_path.exists() == (status == 1)
    assert ("--trust" in stderr.getvalue()) == (status == 2)
