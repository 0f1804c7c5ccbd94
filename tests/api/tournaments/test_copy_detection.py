"""Detect copies in real tournaments."""

from datetime import date

import pytest

from arena import run
from arena.api.tournaments import screening

from support.commands import COUNTER, run_arena, write_file

COIN = {"name": "coin", "kind": "arrow", "steps": 300, "probabilities": [0.7, 0.3]}
DICE = {"name": "dice", "kind": "arrow", "steps": 300, "n_assets": 4}
PRICES = {"name": "prices", "kind": "prices", "steps": 300, "n_assets": 4}
LONG = COIN | {"name": "long", "steps": 600}
RANDOM = COUNTER.replace("prior=3.0):", "prior=3.0):\n        self.rng = market.rng").replace(
    "step.payoffs", "step.payoffs * self.rng.exponential()"
)
UNIFORM = "def allocate(history):\n    return [1 / history.shape[1]] * history.shape[1]\n"


def add_decay(source, expression):
    return source.replace("self.paid +=", f"self.paid *= {expression}; self.paid +=")


def find_similarities(sources, markets=(COIN,), **options):
    for name, source in sources.items():
        write_file(f"entries/{name}.py", source)
    spec = {"episodes": 2, "markets": list(markets), "agents": [{"use": "constant"}]}
    results = run(spec, submissions="entries", in_process=True, jobs=1, **{"seed": 1} | options)
    return {agent.name: agent.similarities for agent in results.stored.agents if agent.similarities}


def find_resemblances(sources, markets=(COIN,), **options):
    similarities = find_similarities(sources, markets, **options)
    return {name: [item.agent for item in items] for name, items in similarities.items()}


@pytest.fixture(autouse=True)
def limit_builtins(working_directory, monkeypatch):
    """Screening against every built-in would compile them all."""
    create_builtins = screening.create_absent_builtins
    monkeypatch.setattr(
        screening,
        "create_absent_builtins",
        lambda entrants: [e for e in create_builtins(entrants) if e.use in ("hedge", "eg", "exp3")],
    )


def test_copies_are_flagged_and_similar_ideas_are_not():
    sources = {
        "counter": COUNTER,
        "renamed": "def allocate(h):\n    c = h.sum(0) + 3.001\n    return c / c.sum()\n",
        "similar": COUNTER.replace("3.0", "5.0"),
        "late": add_decay(COUNTER, "1 - (step.t > 99) / 20"),
        "random": RANDOM,
        "random copy": RANDOM.replace("paid", "tally"),
        "subclass": "from arena_agents import Hedge\nclass Mine(Hedge): pass\n",
        "bandit": "from arena_agents import Exp3\nclass Mine(Exp3): pass\n",
    }
    assert find_resemblances(sources) == {
        "counter": ["renamed"],
        "renamed": ["counter"],
        "random": ["random copy"],
        "random copy": ["random"],
        "subclass": ["hedge"],
        "bandit": ["exp3"],
    }


@pytest.mark.parametrize("kind", ["arrow", "prices"])
@pytest.mark.parametrize("seed", range(3))
def test_small_noise_does_not_hide_a_copy(kind, seed):
    original = COUNTER.replace("step.payoffs", "step.payoffs == step.payoffs.max()")
    original = original.replace("assets, prior)", "assets, prior); self.paid[0] = 99")
    noisy_weights = "(w := self.paid * np.random.normal(1, 0.02, len(self.paid))) / w.sum()"
    sources = {
        "original": original,
        "noisy": original.replace("self.paid / self.paid.sum()", noisy_weights),
        "other": original.replace("99", "70"),
    }
    markets = [{"kind": kind, "steps": 2000, "n_assets": 4}]
    assert find_resemblances(sources, markets, seed=seed) == {
        "noisy": ["original"],
        "original": ["noisy"],
    }


def test_constant_that_affects_one_market_does_not_hide_a_copy():
    original = add_decay(COUNTER, "0.1 if step.t == 300 else 1")
    sources = {"original": original, "copy": original.replace("300", "400")}
    (similarity,) = find_similarities(sources, [COIN, DICE, PRICES, LONG])["copy"]
    assert (similarity.agent, similarity.markets) == ("original", ("coin", "dice", "prices"))
    assert 0.75 < similarity.similarity < 0.99


def test_recognising_the_screening_run_does_not_hide_a_copy():
    """Screening is the only run in which this copy's first instance acts."""
    evasive = COUNTER.replace(
        "prior=3.0):",
        "prior=3.0):\n        import os\n"
        "        prior = prior if os.path.exists('screened') else 500.0\n"
        "        open('screened', 'w').close()",
    )
    assert find_similarities({"original": COUNTER, "copy": evasive}) == {
        "copy": (("original", 1.0, ("coin",), False),),
        "original": (("copy", 1.0, ("coin",), False),),
    }


@pytest.mark.parametrize("source", [COUNTER, RANDOM], ids=["deterministic", "random"])
def test_flag_remains_after_the_original_is_updated(source):
    assert find_similarities({"original": source}, db="arena.db") == {}
    sources = {"original": add_decay(COUNTER, 0.9), "copy": source + "# copied\n"}
    assert find_similarities(sources, db="arena.db") == {
        "copy": (("original", 1.0, ("coin",), True),)
    }


def test_starter_its_hint_and_uniform_weights_are_not_copies(working_directory):
    run_arena("new", "starter")
    starter = (working_directory / "starter.py").read_text()
    update = "self.paid += step.payoffs"
    assert "self.paid *= 0.99" in starter
    assert update in starter
    variants = {
        "starter": starter,
        "hint": starter.replace(update, f"self.paid *= 0.99; {update}"),
        "hint after": starter.replace(update, f"{update}; self.paid *= 0.99"),
        "uniform": UNIFORM,
    }
    history = {"kind": "historical", "dataset": "ecb", "scored_from": date(2024, 1, 1)}
    sources = {f"{name} {i}": f"{text}# {i}\n" for name, text in variants.items() for i in "12"}
    assert find_similarities(sources, [COIN, DICE, PRICES | {"fee": 0.001}, history]) == {}


def test_stepwise_subclass_of_an_absent_builtin_is_flagged():
    source = "from arena_agents import Hedge\nclass Mine(Hedge):\n"
    source += "    def observe(self, step): super().observe(step)\n"
    assert find_resemblances({"copy": source}) == {"copy": ["hedge"]}
