"""The store: one set of plain SQL for SQLite and PostgreSQL."""
