import sqlite3

import pytest

from jupyter_deque.controller.store import migrations
from jupyter_deque.controller.store.database import Database
from jupyter_deque.model.errors import Conflict


def test_a_later_migration_keeps_what_was_stored(tmp_path, monkeypatch):
    store = Database(tmp_path / "db")
    store.close()
    monkeypatch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS | {99: "CREATE TABLE later (a);"})
    upgraded = Database(tmp_path / "db")
    upgraded.close()
    assert upgraded.id == store.id
    assert sqlite3.connect(tmp_path / "db").execute("SELECT count(*) FROM later").fetchone() == (0,)


def test_a_failed_migration_changes_nothing(tmp_path, monkeypatch):
    Database(tmp_path / "db").close()
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS | {99: "DROP TABLE jobs; NONSENSE;"})
        with pytest.raises(Conflict):
            Database(tmp_path / "db")
    assert Database(tmp_path / "db").execute("SELECT * FROM jobs").fetchall() == []


@pytest.mark.parametrize(("version", "words"), [(999, "newer Deque .* Upgrade"), (2, "no release wrote")])
def test_a_database_of_an_unknown_format_is_refused_untouched(tmp_path, version, words):
    database = sqlite3.connect(tmp_path / "db")
    database.execute(f"PRAGMA user_version = {version}")
    database.close()
    before = (tmp_path / "db").read_bytes()
    with pytest.raises(Conflict, match=words):
        Database(tmp_path / "db")
    assert (tmp_path / "db").read_bytes() == before
