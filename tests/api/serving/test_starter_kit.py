import io
import tomllib
import zipfile

from arena.server.credentials import unpack_kit

from support.commands import COUNTER, run_arena, write_file
from support.server import LocalContest

TABLES = """
[[markets]]
name = "held-out"
kind = "historical"
file = "confidential.csv"  # confidential comment
private = true
cash = true
fee = 0.002

[[agents]]
use = "confidential.py"

[[agents]]
use = "constant"
"""


def test_kit_has_no_secret_and_check_runs_in_it(working_directory, monkeypatch):
    rows = "".join(f"2020-01-{day:02},{4321.5 + day},{70 - day}\n" for day in range(1, 29))
    write_file("confidential.csv", f"date,A,B\n{rows}")
    write_file("confidential.py", COUNTER)
    write_file("final.toml", '[[markets]]\nname = "confidential"\nkind = "arrow"')
    contest = LocalContest(working_directory, "deadline = 2999-01-01T00:00:00Z", TABLES)
    seed_hash = run_arena("seed", "final").out.strip()
    contest.cache.refresh_responses()
    kit = contest.http.get("/kit.zip").content
    with zipfile.ZipFile(io.BytesIO(kit)) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    for secret in ("confidential", "432", "Lovelace", "roster.csv"):
        assert secret not in "".join(files.values()).replace(seed_hash, "")
    assert all(text in files["RULES.md"] for text in (seed_hash, "2999", "pip install"))
    market = tomllib.loads(files["tournament.toml"])["markets"][1]
    assert [market[key] for key in ("kind", "n_assets", "steps", "fee")] == ["prices", 2, 27, 0.002]
    unpack_kit(kit, working_directory / "joined")
    monkeypatch.chdir("joined")
    result = run_arena("check", "agent.py")
    assert result.status == 0 and "held-out" in result.out, result.err
