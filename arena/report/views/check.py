"""Build the output of `arena check`: faults first, then run time, score and causes of loss."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from arena.agent import Family
from arena.checks.attribution import MIN_EVIDENCE_EPISODES, LossAttribution, LossCause
from arena.checks.diagnostics import Diagnostic
from arena.checks.result import CheckResult
from arena.core.text import format_count
from arena.report.document import (
    Block,
    Column,
    Document,
    Paragraph,
    Preformatted,
    Row,
    Section,
    Span,
    Table,
)
from arena.report.formatting import format_number, format_percent, truncate_middle

_MAX_OUTPUT_LINES = 8
_MAX_OUTPUT_WIDTH = 300
_MAX_TRACEBACK_LINES = 16

_LOSS_HINTS: dict[Family, dict[LossCause, str]] = {
    "arrow": {
        "still": "Its weights never change. If it is meant to learn, do so in a method named "
        "`observe(self, step)`, and keep the result in `self`.",
        "slow-start": "It loses most at the start, so it learns too slowly or overreacts to the "
        "first observations. Try another prior, or weigh the hypotheses in `market.models`.",
        "slow-to-adapt": "It loses most after the market has shifted, so it keeps the old regime "
        "for too long. Discount old observations, or keep some belief in every alternative.",
        "timid": "It loses steadily, and stays much closer to uniform weights than the baseline. "
        "The optimal weight of a state is its probability, so shrink the estimates less.",
        "jumpy": "It loses steadily, and changes its weights much more than the baseline, so it "
        "fits noise. Use a longer memory, or mix several rules by their recent wealth.",
        "steady-loss": "It loses steadily within a regime, so the baseline predicts better. "
        "Try the hypotheses in `market.models`, or test whether earlier states predict the next.",
    },
    "prices": {
        "still": "It rebalances to fixed weights, and the baseline earns more by changing its "
        "allocation. If it is meant to use a signal, update that in `observe(self, step)`.",
        "slow-start": "It underperforms most in the first tenth of an episode. Check what it "
        "holds until its look-back window is full.",
        "slow-to-adapt": "It underperforms most after a regime change, so its positions are "
        "stale. Try a shorter look-back, or exponentially weighted estimates.",
        "timid": "It stays near equal weights, while the baseline overweights the assets that "
        "outperform. The score rewards compound return, and gives no credit for lower volatility "
        "as such. If return is the aim, tilt further toward its signal.",
        "jumpy": "It underperforms before costs with much higher turnover than the baseline, so "
        "it trades on noise. Smooth the signal, or lengthen the look-back.",
        "steady-loss": "Its holdings return less than the baseline's before costs, throughout "
        "the episode. The score rewards compound return, and gives no credit for lower volatility "
        "as such. Test whether momentum or mean reversion predicts returns here.",
        "fees": "Transaction costs explain most of the shortfall. Cut turnover: rebalance less "
        "often, add a no-trade band, or trade only part of the way to the target.",
    },
}


def build_check_document(result: CheckResult) -> Document:
    """Return the document for one submission. Its CSV records are the faults."""
    return Document(
        f"{result.agent}, under the rules of {result.tournament}",
        _iter_result_blocks(result),
        payload=_serialize_result(result),
        records=[_serialize_diagnostic(diagnostic) for diagnostic in result.diagnostics],
    )


def build_directory_document(directory: str, results: Sequence[CheckResult]) -> Document:
    """Return the document for a directory of submissions: their faults, and a row for each."""
    failed_results = [result for result in results if not result.has_passed]
    blocks: list[Block] = [
        Section(result.agent, _iter_diagnostic_blocks(result)) for result in failed_results
    ]
    columns = [Column("entry", "name"), Column("faults"), Column("score"), Column("notes", "text")]
    rows = [
        [r.agent, str(len(r.diagnostics)), format_number(_get_score(r)), " ".join(r.notes)]
        for r in results
    ]
    summary = f"{len(results) - len(failed_results)} of {len(results)} passed."
    blocks += [
        Table(columns, rows, "Each entry, scored separately against the baselines"),
        Paragraph(summary, "error" if failed_results else "good", spaced=True),
    ]
    return Document(
        f"The entries in {directory}, under the rules of {results[0].tournament}",
        blocks,
        payload={"passed": not failed_results, "entries": list(map(_serialize_result, results))},
        records=[
            {"agent": result.agent} | _serialize_diagnostic(diagnostic)
            for result in results
            for diagnostic in result.diagnostics
        ],
    )


def _get_score(result: CheckResult) -> float | None:
    return float(result.overall_scores[-1]) if result.scores and result.has_passed else None


def _get_loss_hint(attribution: LossAttribution) -> str | None:
    cause = attribution.loss_cause
    return None if cause is None else _LOSS_HINTS[attribution.family][cause]


def _serialize_result(result: CheckResult) -> dict[str, Any]:
    limits = result.sandbox_config.limits
    return {
        "passed": result.has_passed,
        "agent": result.agent,
        "tournament": result.tournament,
        "seed": result.seed,
        "score": _get_score(result),
        "isolation": result.sandbox_config.isolation,
        "limits": {
            "import_seconds": limits.import_seconds,
            "step_seconds": limits.step_seconds,
            "episode_seconds": limits.episode_seconds,
            "memory_mb": limits.memory_mb,
        },
        "faults": [_serialize_diagnostic(diagnostic) for diagnostic in result.diagnostics],
        "notes": result.notes,
        "timings": [
            {
                "market": timing.market,
                "steps": timing.step_count,
                "steps_played": timing.timed_step_count,
                "step_seconds": timing.step_seconds,
                "episode_seconds": timing.episode_seconds,
                "slowing": timing.is_slowing,
                "asleep": timing.is_idle,
            }
            for timing in result.timings
        ],
        "standings": [
            {
                "market": scores.market.name,
                "agent": result.entrant_names[i],
                "score": scores.means.score[i],
                "survival": scores.means.survival[i],
                "regret": scores.means.regret[i],
                "regret_score": scores.means.regret_score[i],
                "failed": scores.failure_counts[i],
                "episodes": scores.episode_count,
                "steps": scores.market.steps,
            }
            for scores in result.scores
            for i in range(-1, len(result.baselines))  # The submission, which is last, comes first.
        ],
        "gaps": [
            {
                "market": attribution.market,
                "rival": attribution.baseline,
                "lead": attribution.lead,
                "error": attribution.standard_error,
                "start": attribution.start,
                "shifts": attribution.shifts,
                "between": attribution.between,
                "fees": attribution.fees,
                "weakness": attribution.loss_cause,
                "advice": _get_loss_hint(attribution),
            }
            for attribution in result.attributions
        ],
        "rivals": result.baselines,
    }


def _serialize_diagnostic(diagnostic: Diagnostic) -> dict[str, Any]:
    return {
        "kind": diagnostic.kind,
        "reason": diagnostic.reason,
        "advice": diagnostic.hint,
        "places": diagnostic.locations,
        "step": diagnostic.step,
        "file": diagnostic.file,
        "line": diagnostic.line,
        "traceback": diagnostic.traceback,
        "output": diagnostic.output,
        "code": diagnostic.code,
        "trace_command": diagnostic.trace_command,
    }


def _iter_result_blocks(result: CheckResult) -> Iterator[Block]:
    yield from _iter_diagnostic_blocks(result)
    if result.timings:
        yield _build_timing_table(result)
    if _get_score(result) is not None:
        yield from _iter_score_blocks(result)
        yield from _iter_attribution_blocks(result)
    for i, note in enumerate(result.notes):
        yield Paragraph(f"Note: {note}", "warning", spaced=i == 0)
    if result.has_passed:
        yield Paragraph(f"{result.agent} passes: no faults found.", "good", spaced=True)
    else:
        fault_count = format_count(len(result.diagnostics), "fault")
        yield Paragraph(f"{result.agent} has {fault_count}.", "error", spaced=True)


def _iter_diagnostic_blocks(result: CheckResult) -> Iterator[Block]:
    for number, diagnostic in enumerate(result.diagnostics, 1):
        suffix = (
            "" if diagnostic.step is None else f" ({diagnostic.kind} at step {diagnostic.step:,})"
        )
        yield Paragraph(f"{number}. {diagnostic.reason}{suffix}", "error", spaced=True)
        if diagnostic.line is not None:
            yield Paragraph(f"In {diagnostic.file}, line {diagnostic.line}.", indent=3)
        if diagnostic.locations:
            yield Paragraph(f"Seen on: {'; '.join(diagnostic.locations)}.", indent=3)
        if diagnostic.hint:
            yield Paragraph(diagnostic.hint, "accent", indent=3)
        if command := diagnostic.trace_command:
            yield Paragraph(f"To reproduce it: {command}", indent=3, wraps=False)
        if lines := diagnostic.traceback.splitlines()[-_MAX_TRACEBACK_LINES:]:
            yield Preformatted("\n".join(lines), indent=3)
        if lines := diagnostic.output.rstrip().splitlines()[-_MAX_OUTPUT_LINES:]:
            yield Paragraph("Its last output:", indent=3)
            output = "\n".join(truncate_middle(line, _MAX_OUTPUT_WIDTH) for line in lines)
            yield Preformatted(output, indent=5)


def _build_timing_table(result: CheckResult) -> Table:
    limits, rows = result.sandbox_config.limits, []
    for timing in result.timings:
        fraction = timing.episode_seconds / limits.episode_seconds
        rows.append(
            [
                timing.market,
                f"{timing.timed_step_count:,} of {timing.step_count:,}",
                _format_duration(timing.step_seconds) + (", rising" if timing.is_slowing else ""),
                _format_duration(timing.episode_seconds),
                format_percent(fraction) if fraction < 10 else f"{fraction:,.0f} times",
            ]
        )
    headers = ["steps run", "a step", "an episode", "of its limit"]
    title = (
        f"Time, against limits of {limits.step_seconds:g} s a step and "
        f"{limits.episode_seconds:g} s an episode"
    )
    return Table([Column("market", "name"), *map(Column, headers)], rows, title)


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= unit_seconds:
            return f"{format_number(seconds / unit_seconds)} {unit}"
    return f"{format_number(seconds * 1e6)} µs"


def _iter_score_blocks(result: CheckResult) -> Iterator[Block]:
    names, overall_scores = result.entrant_names, result.overall_scores
    columns = [Column("agent", "name"), Column("score")]
    for i, scores in enumerate(result.scores):
        columns.append(Column(truncate_middle(scores.market.name, 14), drop_order=i))
    rows = []
    # The last digits depend on the batch sizes, which follow the clock, and must not break a tie.
    for i in (-overall_scores).round(7).argsort(kind="stable"):
        is_submission = names[i] == result.agent
        values = overall_scores[i], *(scores.means.regret[i] for scores in result.scores)
        cells = [f"{'>' if is_submission else ' '} {names[i]}", *map(format_number, values)]
        rows.append(Row(cells, "strong" if is_submission else ""))
    yield Table(columns, rows, "Free-for-all score, and regret on each market", compact=True)
    episode_counts = {scores.episode_count for scores in result.scores}
    options = f"--seed {result.seed} and each market's first episodes"
    if len(episode_counts) == 1:
        options = f"--seed {result.seed} --episodes {episode_counts.pop()}"
    note = (
        f"These are the tournament's results for these agents with {options}. Regret is the log "
        "wealth lost against hindsight, so less is better."
    )
    if 0 < len(result.practice_markets) < len(result.scores):
        note += f" The score omits public history: {', '.join(result.practice_markets)}."
    yield Paragraph(note, "note")


def _iter_attribution_blocks(result: CheckResult) -> Iterator[Block]:
    if not (attributions := result.attributions):
        return
    all_parts = "start", "shifts", "between", "fees"
    parts = [part for part in all_parts if any(getattr(item, part) for item in attributions)]
    columns = [Column("market", "name"), Column("best baseline", "name")]
    rows = [
        [
            item.market,
            item.baseline,
            _format_lead(item.lead),
            format_number(item.standard_error, 2),
            *(_format_lead(getattr(item, part)) if getattr(item, part) else "" for part in parts),
        ]
        for item in attributions
    ]
    title = "Its lead in log wealth, by part of the episode"
    yield Table([*columns, *map(Column, ["lead", "±", *parts])], rows, title, compact=True)
    legend = "start: the first tenth of an episode."
    if "shifts" in parts:
        legend = "start: the first tenth of the first regime. shifts: that of each later one."
    yield Paragraph(legend, "note")

    markets_by_hint = defaultdict(list)
    for item in attributions:
        if hint := _get_loss_hint(item):
            markets_by_hint[hint].append(item.market)
    for hint, markets in markets_by_hint.items():
        yield Paragraph([Span(f"{', '.join(markets)}: ", "strong"), hint], spaced=True)
    if names := dict.fromkeys(item.baseline for item in attributions if item.loss_cause):
        descriptions = [Paragraph([Span(f"{n}: ", "strong"), result.baselines[n]]) for n in names]
        yield Section("What beats it", descriptions)
    if markets := [item.market for item in attributions if item.lead < 0 and not item.loss_cause]:
        yield Paragraph(
            f"No advice on {', '.join(markets)}: the loss is small, or could be chance. Advice "
            f"needs at least {MIN_EVIDENCE_EPISODES} independent episodes; --episodes runs more.",
            spaced=True,
        )


def _format_lead(lead: float) -> str:
    return ("+" if lead >= 0.005 else "") + format_number(lead, 2)
