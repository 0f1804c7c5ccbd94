import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.api.tournaments.preparation import prepare_tournament
from arena.config import registry
from arena.config.spec import TournamentSettings, load_spec
from arena.core.errors import InputError
from arena.engine.entrants import create_entrant

from support.commands import COIN, run_arena, write_file

INVALID_EDITS = [
    ("episodes = 4", "episods = 4", "cup.toml: unknown key 'episods'; did you mean 'episodes'?"),
    ("episodes = 4", "episodes = 0", "episodes should be greater than or equal to 1, not 0"),
    ("episodes = 4", "episodes = true", "episodes should be a number, not true"),
    ("episodes = 4", 'episodes = "many"', "episodes should be a whole number, not 'many'"),
    ("episodes = 4", "episodes = 4.5", "episodes should be a whole number, not 4.5"),
    ("episodes = 4", "episodes = 2_000_000", "over the limit of 1,000,000"),
    ("episodes = 4", "episodes = ", "not valid TOML: Invalid value (at line 3"),
    (
        "episodes = 4",
        'modes = ["round robin"]',
        "modes[0] cannot be 'round robin'; did you mean 'round-robin'?",
    ),
    ("episodes = 4", r'submissions = "a\u0000"', "null character"),
    ("episodes = 4", 'submissions = "~no-such-user/x"', "~no-such-user"),
    pytest.param("episodes = 4", "episodes = 0x" + "f" * 5000, "not valid TOML", id="hex"),
    pytest.param("episodes = 4", "episodes = " + "9" * 5000, "not valid TOML", id="decimal"),
    (
        "steps = 200",
        "steps = 1_000_000_000\nepisodes = 100_000",
        "over the limit of 100,000,000,000,000",
    ),
    ('"bayes"', '""', "the key 'use' is missing"),
    ("episodes = 4", "modes = []", "modes"),
    ("episodes = 4", 'scoring = "shares"', "scoring cannot be 'shares'; did you mean 'share'?"),
    ("episodes = 4", 'rank_by = "regret_score"', "did you mean 'regret-score'?"),
    ("episodes = 4", 'submissions = "nowhere"', "nowhere"),
    (
        "episodes = 4",
        "limits.step_second = 1",
        "limits: unknown key 'step_second'; did you mean 'step_seconds'?",
    ),
    ("episodes = 4", "limits.step_seconds = nan", "limits.step_seconds should be a finite number"),
    ("[[markets]]", "[markets]", "write [[markets]], with two brackets"),
    ('"arrow"', '"arow"', "markets[0]: unknown market kind 'arow'; did you mean 'arrow'?"),
    ('kind = "arrow"', "", "markets[0]: the key 'kind' is missing"),
    ('"coin"', '"all"', "reserved"),
    ("[0.7, 0.3]\n", "[0.7, 0.2]\n", "cup.toml, markets[0]: probabilities sum to 0.9, not 1"),
    ("[0.7, 0.3]\n", "[1.2, -0.2]\n", "probabilities should lie between 0 and 1"),
    ("[0.7, 0.3]\n", '"from models"\n', "did you mean 'from-models'?"),
    ("[0.7, 0.3]\n", "[0.5, 0.3, 0.2]\n", "models are for 2 assets, but the market has 3"),
    ("[0.8, 0.2]", "[0.8, 0.3]", "models[0]: its entries sum to 1.1, not 1"),
    ("[0.8, 0.2]", "[1, 0]", "must be positive"),
    ("[0.8, 0.2]", "[0.8, 0.1, 0.1]", "rows of the same length"),
    ("steps = 200", "steps = 10_000_000_000", "over the limit of 1,000,000,000"),
    ("steps = 200", "survival_threshold = 0.6", "less than or equal to 0.5"),
    ("steps = 200", "fee = 0.01", "only markets of prices have the key fee"),
    ('"bayes"', '"baies"', "agents[0]: unknown agent 'baies'; did you mean 'bayes'?"),
    ('use = "bayes"', 'name = "x"', "agents[0]: the key 'use' is missing"),
    ('"bayes"', '"bayes"\nmodel = 1', "unknown parameter 'model'; did you mean 'models'?"),
    ('"bayes"', '"eg"\neta = "fast"', "agents[0]: eta should be a number, not 'fast'"),
    ('"bayes"', '"eg"\neta = -1', "eta should be greater than"),
    ('"bayes"', '"bayes"\nmodels = [[0.5, 0.3, 0.2]]', "bayes on the market 'coin'"),
    ('"bayes"', '"gone.py"', "gone.py"),
]


@pytest.mark.parametrize(("old", "new", "message"), INVALID_EDITS)
def test_invalid_file_gets_one_message_and_nothing_is_written(working_directory, old, new, message):
    write_file("cup.toml", COIN.replace(old, new, 1))
    result = run_arena("tournament", "cup.toml")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert [path.name for path in working_directory.iterdir()] == ["cup.toml"]


@pytest.mark.parametrize(
    ("market", "message"),
    [
        ({"kind": "historical"}, "give either file"),
        ({"kind": "historical", "dataset": "ebc"}, "did you mean 'ecb'?"),
        ({"kind": "historical", "file": "gone.csv"}, "gone.csv"),
        ({"kind": "historical", "dataset": "ecb", "steps": 10**5}, "steps is 100,000, but"),
        (
            {"kind": "historical", "dataset": "ecb", "scored_from": "2040-01-01"},
            "the prices end on",
        ),
        ({"kind": "prices", "fee": 0.2}, "fee should be less than or equal to 0.1"),
        ({"kind": "prices", "steps": 10**6, "n_assets": 1000}, "over the limit"),
        ({"kind": "arrow-markov", "n_assets": 10, "memory": 9}, "over the limit"),
        ({"kind": "arrow-markov", "transitions": [[0.5, 0.5]]}, "a row for each of the 2"),
        ({"kind": "arrow-shifting", "steps": 3, "shifts": 3}, "need more than 3 steps"),
        ({"kind": "arrow-shifting", "regimes": [{"step": 3}]}, "regimes[0]: unknown key 'step'"),
        ({"kind": "arrow-shifting", "steps": 9, "regimes": [{"steps": 3}]}, "regimes make it 3"),
    ],
)
def test_invalid_market_table_is_explained(market, message):
    with pytest.raises(InputError) as error:
        load_spec({"markets": [market]})
    assert message in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", ["Café cup", "Müller’s €5 cup", "cup"])
def test_utf_8_is_read_with_or_without_bom(working_directory, encoding, name):
    text = COIN.replace('"cup"', f'"{name}"').replace("\n", "\r\n")
    (working_directory / "cup.toml").write_bytes(text.encode(encoding))
    assert load_spec("cup.toml").settings.name == name


@pytest.mark.parametrize(
    ("encoding", "name", "location"),
    [
        ("cp1252", "Café", "line 2 has the byte 0xe9"),
        ("utf-16", "cup", "line 1 has the byte 0xff"),
        ("utf-16-le", "cup", "line 2 has the byte 0x00"),
    ],
)
def test_other_encodings_are_refused(working_directory, encoding, name, location):
    (working_directory / "cup.toml").write_bytes(COIN.replace("cup", name).encode(encoding))
    with pytest.raises(InputError, match=f"cup.toml: .* but {location}; save it as UTF-8"):
        load_spec("cup.toml")


def test_paths_are_relative_to_file(working_directory):
    write_file(
        "contest/prices.csv", "date,A,B\n2020-01-01,10,20\n2020-01-02,11,19\n2020-01-03,12,25\n"
    )
    write_file("contest/cup.toml", '[[markets]]\nkind = "historical"\nfile = "prices.csv"\n')
    assert load_spec("contest/cup.toml").markets[0].steps == 2


@pytest.mark.parametrize("preset", registry.get_preset_registry().list_names())
def test_every_preset_is_valid(preset):
    tournament = prepare_tournament(preset)
    assert tournament.spec.settings.name == preset
    assert tournament.spec.settings.description


scalars = st.one_of(
    st.integers(-2, 12),
    st.integers(),
    st.floats(),
    st.booleans(),
    st.text(max_size=8),
    st.dates(),
    st.sampled_from(["ecb", "random", "from-models", "week", "bayes", "best-asset", 0.5]),
)
values = st.recursive(
    scalars | st.just([0.5, 0.5]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["steps", "probabilities", "use", "name", "kind"]), inner)
    ),
    max_leaves=6,
)


@pytest.mark.parametrize("kind", registry.get_market_registry().list_names())
@given(data=st.data())
def test_any_market_table_is_drawn_or_refused(kind, data):
    keys = st.sampled_from(
        sorted(set(registry.get_market_registry()[kind].model_fields) - {"kind"})
    )
    table = {"kind": kind, "steps": 20} | data.draw(st.dictionaries(keys, values, max_size=2))
    with contextlib.suppress(InputError):
        (market,) = load_spec({"markets": [table]}).markets
        if market.steps * market.total_asset_count < 10**5:
            assert market.draw_episode(np.random.default_rng(0)).stream.steps >= market.steps


@given(
    st.dictionaries(st.sampled_from(sorted(TournamentSettings.model_fields)), values, max_size=2)
)
def test_any_top_level_is_prepared_or_refused(changes):
    document = {"markets": [{"kind": "arrow"}], "agents": [{"use": "bayes"}]} | changes
    with contextlib.suppress(InputError):
        assert prepare_tournament(document, isolation="in-process").entrants


@given(
    st.sampled_from(["", "eg:", "eg:eta=", "bayes:models=["]),
    st.text("eta=,.[]{}\"'01:\n\0é/", max_size=12),
)
def test_any_agent_text_is_parsed_or_refused(start, rest):
    with contextlib.suppress(InputError):
        assert create_entrant(start + rest).name
