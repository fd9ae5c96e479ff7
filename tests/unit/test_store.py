import sqlite3

import pytest

from jupyter_deque.controller.store import migrations
from jupyter_deque.controller.store.database import Store
from jupyter_deque.model.errors import Conflict


def test_a_later_migration_keeps_what_was_stored(tmp_path, monkeypatch):
    store = Store(tmp_path / "db")
    store.close()
    monkeypatch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, "CREATE TABLE later (a);"))
    upgraded = Store(tmp_path / "db")
    upgraded.close()
    assert upgraded.id == store.id
    assert sqlite3.connect(tmp_path / "db").execute("SELECT count(*) FROM later").fetchone() == (0,)


def test_a_failed_migration_changes_nothing(tmp_path, monkeypatch):
    Store(tmp_path / "db").close()
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, "DROP TABLE jobs; NONSENSE;"))
        with pytest.raises(Conflict):
            Store(tmp_path / "db")
    assert Store(tmp_path / "db").jobs() == []


def test_a_newer_database_is_refused_untouched(tmp_path):
    database = sqlite3.connect(tmp_path / "db")
    database.execute("PRAGMA user_version = 999")
    database.close()
    before = (tmp_path / "db").read_bytes()
    with pytest.raises(Conflict, match=r"newer Deque .* Upgrade"):
        Store(tmp_path / "db")
    assert (tmp_path / "db").read_bytes() == before
