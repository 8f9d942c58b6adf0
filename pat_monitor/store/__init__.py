"""The state folder: SQLite stores and their migrations."""
