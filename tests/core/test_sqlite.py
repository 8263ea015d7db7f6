import pytest

from bos.core import SqliteSchema, StoreError

FIRST = ["CREATE TABLE notes (text TEXT)"]
SECOND = ["ALTER TABLE notes ADD COLUMN author TEXT DEFAULT 'nobody'"]


def rows(path, *versions):
    with SqliteSchema("notes", versions).transaction(path, write=False, create=False) as db:
        return db.execute("SELECT * FROM notes").fetchall()


@pytest.fixture
def path(tmp_path):
    with SqliteSchema("notes", [FIRST]).transaction(tmp_path / "notes.db", write=True, create=True) as db:
        db.execute("INSERT INTO notes VALUES ('tea')")
    return tmp_path / "notes.db"


def test_an_older_file_is_brought_up_to_date_once_and_then_refused_by_older_code(path):
    assert rows(path, FIRST, SECOND) == rows(path, FIRST, SECOND) == [("tea", "nobody")]
    with pytest.raises(StoreError, match="newer"):
        rows(path, FIRST)


def test_a_migration_that_fails_changes_nothing(path):
    with pytest.raises(StoreError, match="no such table"):
        rows(path, FIRST, [*SECOND, "DROP TABLE missing"])
    assert rows(path, FIRST) == [("tea",)]
