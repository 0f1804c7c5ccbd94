"""Tournaments for trading agents, ranked by survival and regret."""

# The imports are lazy so that `arena --help` and a submission's process skip pandas and numba.
lazy from arena import envs, testing
lazy from arena.agent import Agent, Market, Step
lazy from arena.api.contests.administration import (
    compute_grades,
    diff_submissions,
    disqualify_participant,
    export_submission,
    import_submissions,
    list_submissions,
    select_submission,
)
lazy from arena.api.research.episode_samples import sample_episodes
lazy from arena.api.research.replay import Replay, replay
lazy from arena.api.research.sweep import Sweep, run_sweep
lazy from arena.api.research.trace import Trace, trace_episode
lazy from arena.api.seasons.season import run_season
lazy from arena.api.tournaments.dataframes import Results, run
lazy from arena.core.errors import HostError, InputError
lazy from arena.core.hooks import hookimpl
lazy from arena.markets.kind import MarketKind
lazy from arena.markets.stream import Stream
lazy from arena.prices import read_prices
lazy from arena_tournaments.paper.reproduce import Reproduction, reproduce

__all__ = [
    "Agent",
    "HostError",
    "InputError",
    "Market",
    "MarketKind",
    "Replay",
    "Reproduction",
    "Results",
    "Step",
    "Stream",
    "Sweep",
    "Trace",
    "compute_grades",
    "diff_submissions",
    "disqualify_participant",
    "envs",
    "export_submission",
    "hookimpl",
    "import_submissions",
    "list_submissions",
    "read_prices",
    "replay",
    "reproduce",
    "run",
    "run_season",
    "run_sweep",
    "sample_episodes",
    "select_submission",
    "testing",
    "trace_episode",
]
