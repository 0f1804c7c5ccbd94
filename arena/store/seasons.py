"""Store seasons. An update is one transaction, which only appends periods."""

import json
from dataclasses import asdict
from typing import Any

lazy import numpy as np

from arena.core.errors import Failure
from arena.core.seasons import Account, Assignment, Season, SeasonRules, Segment
from arena.core.seeds import Seed
from arena.store.database import translate_corruption_errors
from arena.store.participants import ParticipantStore


class SeasonStore(ParticipantStore):
    """The methods of `Repository` for the tables of seasons."""

    def list_season_names(self) -> list[str]:
        """Return the names of the seasons, the most recently updated last."""
        rows = self.database.execute("select name from seasons order by updated_at, rowid")
        return [name for (name,) in rows]

    def load_aliases(self) -> dict[str, str]:
        """Return the alias of everyone who has been on the roster, by id."""
        query = "select id, coalesce(alias, generated_alias) from participants"
        return dict(self.database.execute(query))

    @translate_corruption_errors()
    def load_season(self, name: str) -> Season | None:
        """Load the season called `name`, or return None if it has no scored period."""
        with self.database.atomic():
            rows = list(self.database.query("select * from seasons where name = ?", (name,)))
            if not rows:
                return None
            holdings = self.database.execute(
                "select account, holdings from season_accounts where season = ?", (name,)
            ).fetchall()
            accounts = {key: self._load_account(name, key, text) for key, text in holdings}
        (row,) = rows
        if any(len(account.periods) != row["period_count"] for account in accounts.values()):
            raise ValueError(f"an account of the season '{name}' lacks periods")
        decoded = {key: json.loads(row[key]) for key in ("rules", "settings", "notes")}
        decoded |= {"rules": SeasonRules(**decoded["rules"]), "notes": tuple(decoded["notes"])}
        return Season(**row | decoded, accounts=accounts)

    def save_season(self, season: Season, seed: Seed, previous: Season | None) -> None:
        """Store `season`, which extends `previous`, unless another process has extended that."""
        name = season.name
        with self.open_transaction():
            (stored_count,) = self.database.execute(
                "select coalesce(max(period_count), 0) from seasons where name = ?", (name,)
            ).fetchone()
            if stored_count != (previous.period_count if previous else 0):
                return
            self._insert_seed(seed)
            row = {key: value for key, value in vars(season).items() if key != "accounts"}
            documents = {key: row[key] for key in ("settings", "notes")}
            documents["rules"] = season.rules._asdict()
            row |= {key: json.dumps(value) for key, value in documents.items()}
            self._insert_rows("seasons", [row], "replace")
            for key, account in season.accounts.items():
                start = stored_count if previous and key in previous.accounts else 0
                self._save_account({"season": name, "account": key}, account, start)

    @translate_corruption_errors()
    def describe_version_failure(self, version_id: int) -> tuple[str, str] | None:
        """Return the reason and the log of a version's latest failure, for its author."""
        row = self.database.execute(
            "select failure, json_extract(settings, '$.private') from season_segments"
            " join seasons on name = season where version = ? and failure not null"
            " order by updated_at desc, start desc",
            (version_id,),
        ).fetchone()
        if row is None:
            return None
        failure, prefix = Failure(**json.loads(row[0])), "It stopped trading in the season"
        if row[1]:  # An agent can write private prices into its exception or its output.
            return f"{prefix} ({failure.code}).", ""
        return f"{prefix}: {failure.reason}", failure.log

    def _save_account(self, key: dict[str, str], account: Account, start: int) -> None:
        holdings = {"holdings": json.dumps(account.holdings)}
        self._insert_rows("season_accounts", [key | holdings], "replace")
        segments = [key | _encode_segment(s) for s in account.segments if s.stop > start]
        self._insert_rows("season_segments", segments, "replace")
        self.database.conn.executemany(
            "insert into season_periods values (?, ?, ?, ?, ?, ?)",
            [
                (*key.values(), period, *values)
                for period, values in enumerate(account.periods[start:].tolist(), start)
            ],
        )

    def _load_account(self, name: str, key: str, holdings: str) -> Account:
        condition, values = "where season = ? and account = ?", (name, key)
        segments = self.database.query(
            f"select * from season_segments {condition} order by start", values
        )
        periods = self.database.execute(
            f"select growth, turnover, costs from season_periods {condition} order by period",
            values,
        ).fetchall()
        return Account(
            tuple(map(_decode_segment, segments)), np.array(periods), _decode_holdings(holdings)
        )


def _encode_segment(segment: Segment) -> dict[str, Any]:
    columns = dict(zip(("version", "baseline", "is_excluded"), segment.assignment, strict=True))
    return columns | {
        "start": segment.start,
        "stop": segment.stop,
        "initial_holdings": json.dumps(segment.initial_holdings),
        "failure": segment.failure and json.dumps(asdict(segment.failure)),
    }


def _decode_segment(row: dict[str, Any]) -> Segment:
    return Segment(
        row["start"],
        row["stop"],
        Assignment(row["version"], row["baseline"], bool(row["is_excluded"])),
        _decode_holdings(row["initial_holdings"]),
        row["failure"] and Failure(**json.loads(row["failure"])),
    )


def _decode_holdings(text: str) -> tuple[float, ...] | None:
    return None if (weights := json.loads(text)) is None else tuple(weights)
