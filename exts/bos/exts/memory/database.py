"""The schema of the SQLite file."""

from bos.core import SqliteSchema

_VERSION_1 = (
    "CREATE TABLE memories (id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, text TEXT NOT NULL,"
    " created_at TEXT NOT NULL, updated_at TEXT NOT NULL)",
    "CREATE INDEX by_scope ON memories (scope)",
    "CREATE INDEX by_text ON memories (scope, substr(text, 1, 32))",
    # The words arrive folded and split, and `ascii` leaves them so.
    "CREATE VIRTUAL TABLE search USING fts5 (scope, words, tokenize = 'porter ascii')",
)

transaction = SqliteSchema("memories", [_VERSION_1]).transaction
