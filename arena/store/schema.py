"""Register the migration to each database format. A released migration never changes.

Each is a script in migrations/. The database records it under its file's stem.
"""

import sqlite3
from pathlib import Path

from sqlite_utils import Database, Migrations

APPLICATION_ID = 0x4172656E  # "Aren"
FORMAT = 2


def apply_migrations(database: Database) -> None:
    """Run the scripts that `database` has not recorded, in order."""
    migrations = Migrations("arena")
    for number in range(1, FORMAT + 1):
        _register_script(migrations, f"format_{number}")
    migrations.apply(database)


def _register_script(migrations: Migrations, name: str) -> None:
    @migrations(name=name)
    def run_script(database: Database) -> None:
        path = Path(__file__).with_name("migrations") / f"{name}.sql"
        # In a transaction, `executescript` splits by character, in quadratic time: 20 ms a run.
        statement = ""
        for line in path.read_text("utf-8").splitlines(keepends=True):
            if sqlite3.complete_statement(statement := statement + line):
                database.execute(statement)
                statement = ""
        database.execute(statement)
