"""A class from its roster to its grades."""

import csv
import io
import sqlite3
import subprocess
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from arena.api.contests import administration
from arena.api.contests.grading import create_grade_scale
from arena.api.tournaments import screening
from arena.config.spec import GradeSettings
from arena.core.errors import InputError

from support.archives import create_zip
from support.commands import run_arena, write_file

TOURNAMENT = """
name = "class"
episodes = 3
roster = "roster.csv"
deadline = 2020-03-01T12:00:00Z
late_penalty = 0.1

[grades]
target = "dirichlet"

[[markets]]
name = "coin"
kind = "arrow"
steps = 200
probabilities = [0.8, 0.2]
"""
ROSTER = (
    "id,name,alias,Section\n00701,Ada Lovelace,,A\n00702,Bob Babbage,fox,A\n00703,Eve Noether,,B\n"
)
ON_TIME, LATE = "2020-03-01T11:00:00Z", "2020-03-02T13:00:00Z"


def create_source(weight):
    return f"def allocate(history):\n    return [{weight}, 1 - {weight}]\n"


def import_files(files, received_at=ON_TIME, options=("--in-process",)):
    Path("export.zip").write_bytes(create_zip(files))
    options += ("--received-at", received_at) if received_at else ()
    rows = run_arena("import", "export.zip", *options, "--format", "json").json
    return {row["id"] or row["name"]: row for row in rows}


def run_class(*arguments):
    options = ("--seed", 1, "--jobs", 1, "--in-process", "--format", "json")
    return run_arena("tournament", *arguments, *options).json


def load_grades():
    return {row["id"]: row for row in run_arena("grades", "--format", "json").json}


def dump_database():
    with closing(sqlite3.connect("arena.db")) as connection:
        return list(connection.iterdump())


@pytest.fixture(autouse=True)
def contest(working_directory, monkeypatch):
    monkeypatch.setattr(screening, "create_absent_builtins", lambda entrants: [])  # For speed.
    write_file("tournament.toml", TOURNAMENT)
    write_file("roster.csv", ROSTER)


def test_import_lists_problems_and_is_idempotent():
    files = {
        "lovelaceada_LATE_701_1_agent.py": create_source(0.7),
        "babbagebob_702_2_agent.py": "def allocate(history): return 1 / 0",
        "droppeddan_9_3_agent.py": create_source(0.7),
    }
    rows = import_files(files, None)
    assert {key: (row["status"], row["late_days"]) for key, row in rows.items()} == {
        "00701": ("valid", 1),
        "00702": ("rejected", 0),
        "00703": ("missing", 0),
        "droppeddan_9": ("unmatched", None),
    }
    assert "ZeroDivisionError" in rows["00702"]["reason"]
    before = dump_database()
    assert not any(row["new"] for row in import_files(files, None).values())
    assert dump_database() == before


def test_version_that_fails_in_sandbox_does_not_replace_working_one():
    import_files({"00701.py": create_source(0.7)})
    row = import_files(
        {"00701.py": f"open({str(Path('roster.csv').resolve())!r})\n" + create_source(0.8)},
        options=(),
    )
    assert (row["00701"]["version"], row["00701"]["versions"]) == (1, 2)
    assert "PermissionError" in row["00701"]["reason"]


def test_cumulative_exports_add_only_changes():
    first = {"00701.py": create_source(0.7), "00702.py": create_source(0.6)}
    import_files(first)
    rows = import_files(first | {"00702.py": create_source(0.65)}, LATE)
    assert [(rows[i]["version"], rows[i]["late"]) for i in ("00701", "00702")] == [
        (1, False),
        (2, True),
    ]
    assert import_files(first)["00702"]["versions"] == 2


def test_received_at_corrects_import_after_deadline():
    files = {"00701.py": create_source(0.7)}
    assert import_files(files, None)["00701"]["status"] == "late"
    row = import_files(files)["00701"]
    assert (row["status"], row["late"]) == ("valid", False)


def test_points_interpolate_and_ignore_classmates():
    import_files({"00701.py": create_source(0.7)})
    standings = run_class()["standings"]
    scores = {r["agent"]: r["regret_score"] for r in standings if r["market"] == "all"}
    alone = load_grades()
    gain = scores[alone["00701"]["alias"]] - scores["constant"]
    expected = 100 * gain / (scores["dirichlet"] - scores["constant"])
    assert 0 < expected < 100
    assert alone["00701"]["points"] == pytest.approx(expected, abs=0.005)
    assert [alone["00703"][key] for key in ("version", "points", "Section")] == [None, 0, "B"]
    import_files({"00702.py": create_source(0.7), "00703.py": create_source(0.8)}, LATE)
    unscored = load_grades()["00702"]
    assert "did not score it" in unscored["note"] and unscored["points"] is None
    run_class()
    grades = load_grades()
    assert grades["00701"] == alone["00701"]
    assert grades["00702"]["points"] == pytest.approx(0.8 * expected, abs=0.005)
    run_arena("submissions", "excuse", "fox", "--reason", "illness")
    administration.disqualify_participant("00701", reason="copied")
    assert list(administration.compute_grades().points[:2]) == [0, alone["00701"]["points"]]


@pytest.mark.parametrize(
    ("constant", "ensemble", "note_count"), [(40, 60, 0), (60, 40, 1), (44, 46, 1), (46, 44, 2)]
)
def test_default_scale_is_ordered_by_score_and_notes_a_small_width(constant, ensemble, note_count):
    scale, notes = create_grade_scale(GradeSettings(), {"constant": constant, "ensemble": ensemble})
    low, high = sorted([constant, ensemble])
    assert [scale.compute_points(s) for s in (low, (3 * low + high) / 4, high)] == [0, 25, 100]
    assert len(notes) == note_count


def test_named_scale_in_reverse_order_is_refused():
    with pytest.raises(InputError, match="must have a higher regret_score"):
        create_grade_scale(GradeSettings(target="eg"), {"constant": 60, "eg": 40})


def test_gradebook_files_have_required_columns():
    import_files({"00701.py": create_source(0.8)})
    run_class()
    run_arena("grades", "--gradebook", "canvas", "--assignment", "HW 3", "-o", "grades.csv")
    assert Path("grades.csv").read_text().splitlines()[:3] == [
        "Student,ID,SIS User ID,SIS Login ID,Section,HW 3",
        "Points Possible,,,,,100.0",
        "Ada Lovelace,00701,00701,,A,100.0",
    ]
    rows = csv.DictReader(io.StringIO(run_arena("grades", "--gradebook", "moodle").out))
    assert [(row["ID number"], row["Arena"]) for row in rows][1] == ("00702", "0.0")
    assert run_arena("grades", "-o", "roster.csv").status == 2


def test_public_outputs_show_only_aliases():
    failing = "def allocate(history):\n    assert len(history) < 100\n    return [0.5, 0.5]"
    import_files({"00701/Lovelace.py": failing, "00702.py": failing})
    outputs = [str(run_class())]
    for command in (["leaderboard", "--details"], ["show", "fox"], ["export"], ["runs"]):
        outputs.append(run_arena(*command).out)
    run_arena("report", "-o", "page.html")
    run_arena("report", "--per-agent", "feedback")
    outputs += [f"{path} {path.read_text()}" for path in Path().rglob("*.html")]
    text = "\n".join(outputs)
    assert administration.list_submissions().alias[0] in text and "AssertionError" in text
    assert not [word for word in ("Lovelace", "Babbage", "00702.py", ">00701") if word in text]
    assert run_arena("verify", "--in-process", "--jobs", 1).status == 0


@pytest.mark.parametrize("warmup", [0, 55])
def test_failure_does_not_disclose_private_prices(warmup):
    rows = [f"{date(2020, 1, 1) + timedelta(day)},{100 + day},100" for day in range(60)]
    write_file("prices.csv", "\n".join(["date,A,B", *rows]))
    market = f'kind = "historical"\nfile = "prices.csv"\nprivate = true\nwarmup = {warmup}'
    write_file("tournament.toml", f'episodes = 1\nroster = "roster.csv"\n[[markets]]\n{market}')
    source = "def allocate(history):\n    assert len(history) < 52, history[0]\n    return [1, 0]"
    import_files({"00702.py": source})
    run_class()
    run_arena("report", "--per-agent", "feedback")
    for text in (run_arena("leaderboard").out, Path("feedback/fox.html").read_text()):
        assert "withheld" in text and "[1.01" not in text
    assert "[1.01" in run_arena("leaderboard", "--private").out
    assert "[1.01" in run_arena("show", "fox").out


def test_import_notes_that_an_earlier_export_is_superseded():
    for weight in (0.7, 0.6, 0.7):
        write_file("00701.py", create_source(weight))
        result = administration.import_submissions("00701.py", received_at=ON_TIME, in_process=True)
    assert result.version[0] == 2
    assert "later versions supersede it for 00701" in result.attrs["notes"][-1]


def test_disputes_use_exact_sources_and_are_recorded():
    import_files({"00701.py": create_source(0.7), "00702.py": create_source(0.6)})
    run_class()
    import_files({"00701.py": create_source(0.75)})
    scored = administration.export_submission("00701", run=1)
    assert (scored / "00701.py").read_text() == create_source(0.7)
    assert run_arena("submissions", "export", "00701:1").status == 2  # It would overwrite.
    assert "+    return [0.75," in run_arena("submissions", "diff", "00701").out
    assert "-    return [0.6," in administration.diff_submissions("fox", "00701:1")
    selected = run_arena("submissions", "--format", "json", "select", "00701", 1).json
    assert selected[0]["version"] == 1
    assert run_arena("submissions", "select", "00701", 3).status == 2
    run_arena("submissions", "disqualify", "fox", "--reason", "copied")
    assert "fox" not in {row["agent"] for row in run_class()["standings"]}
    actions = run_arena("submissions", "actions", "--format", "json").json
    assert [a["action"] for a in actions] == ["export", "diff", "diff", "select", "disqualify"]
    assert (actions[-1]["id"], actions[-1]["reason"]) == ("00702", "copied")


def test_recheck_accepts_version_after_package_is_allowed():
    write_file("tournament.toml", "packages = []" + TOURNAMENT)
    assert import_files({"00701.py": "import tabulate\n" + create_source(0.7)})["00701"]["reason"]
    write_file("tournament.toml", TOURNAMENT)
    assert run_arena("submissions", "recheck", "--format", "json").json[0]["status"] == "valid"


def test_alias_and_versions_survive_roster_edits():
    before = import_files({"00701.py": create_source(0.7)})["00701"]
    write_file("roster.csv", "id,name\n00702,Bob")
    assert list(administration.list_submissions().id) == ["00702"]
    write_file("roster.csv", ROSTER)
    after = administration.list_submissions().iloc[0]
    assert (after.alias, after.version) == (before["alias"], 1)


def test_final_inherits_roster_from_init(monkeypatch):
    assert run_arena("init", "cup", "--roster", "roster.csv", "--deadline", ON_TIME).status == 0
    monkeypatch.chdir("cup")
    assert "roster.*" in Path(".gitignore").read_text()
    assert "2020-03-01 11:00" in Path("RULES.md").read_text()
    assert len(administration.list_submissions(tournament="final.toml")) == 3


def test_import_warns_if_git_can_see_roster():
    subprocess.run(["git", "init", "-q"], check=True)
    write_file("00701.py", create_source(0.7))
    assert "Git does not ignore" in run_arena("import", "00701.py", "--in-process").err
    write_file(".gitignore", "roster.*")
    assert "Git" not in run_arena("import", "00701.py", "--in-process").err


def test_deadline_needs_utc_offset():
    write_file("tournament.toml", TOURNAMENT.replace(":00Z", ":00"))
    assert "deadline should be a date and time with a UTC offset" in run_arena("submissions").err


@pytest.mark.parametrize(
    "arguments", [["--db", "other.db", "show", "fox"], ["show", "fox", "--db", "other.db"]]
)
def test_db_option_has_precedence_over_the_environment(monkeypatch, arguments):
    import_files({"00702.py": create_source(0.6)})
    monkeypatch.setenv("ARENA_DB", "arena.db")
    assert len(run_arena("submissions", "show", "fox", "--format", "json").json) == 1
    assert run_arena("submissions", *arguments, "--format", "json").json == []


def test_diff_keeps_tabs_and_long_lines():
    line = f"\treturn [0.5, 0.5]  # {'comment ' * 40}end"
    import_files({"00701.py": create_source(0.6), "00702.py": f"def allocate(history):\n{line}\n"})
    assert run_arena("submissions", "diff", "00701", "fox").out.endswith(f"\n+{line}\n")
    assert run_arena("submissions", "diff", "fox", "fox").out == "No line differs.\n"


def test_import_with_an_empty_roster_lists_every_item_as_unmatched():
    write_file("roster.csv", "id,name\n")
    assert import_files({"00701.py": create_source(0.6)})["00701.py"]["status"] == "unmatched"
    assert "1 unmatched." in run_arena("import", "export.zip", "--in-process").out
    frame = administration.import_submissions("export.zip", in_process=True)
    assert list(frame.status) == ["unmatched"] and frame.version.isna().all()
