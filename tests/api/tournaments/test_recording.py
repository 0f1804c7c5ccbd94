"""A field that a side bet could win is ranked by regret score, unless the file says otherwise."""

from pathlib import Path

import pytest

import arena

from support.commands import run_arena, write_file
from support.submissions import UNIFORM_SOURCE

BUILT_INS = ["constant", "eg", "bayes", "hedge"]
PRICES = {"kind": "prices", "n_assets": 2, "steps": 20}


@pytest.mark.parametrize(
    ("agents", "market", "keys", "expected"),
    [
        (["entry.py", *BUILT_INS[:3]], PRICES, {}, "regret-score"),
        (["entry.py", "broken.py", *BUILT_INS[:3]], PRICES, {}, "regret-score"),
        (["entry.py", *BUILT_INS], PRICES, {}, "score"),
        (["entry.py"], PRICES, {}, "score"),
        (BUILT_INS[:2], PRICES, {}, "score"),
        (["entry.py", "eg"], PRICES | {"survival_threshold": 0.01}, {}, "score"),
        (["entry.py", "eg"], PRICES, {"rank_by": "score"}, "score"),
        (["entry.py", "eg"], PRICES, {"scoring": "share"}, "score"),
    ],
)
def test_default_order_depends_on_the_field(agents, market, keys, expected):
    write_file("entry.py", UNIFORM_SOURCE)
    write_file("broken.py", "import absent_package")
    arena.run({"markets": [market], **keys}, agents=agents, episodes=2, jobs=1, db="arena.db")
    assert run_arena("leaderboard", "--format", "json").json["rank_by"] == expected
    leaderboard = run_arena("leaderboard").out
    assert "(official)" in leaderboard
    assert ("a side bet can buy it" in leaderboard) == (expected == "regret-score")
    if expected == "regret-score":
        assert run_arena("verify").status == 0


def test_rules_of_a_new_contest_state_the_default():
    run_arena("init", "cup")
    assert "With fewer than 5 agents" in Path("cup/RULES.md").read_text()
