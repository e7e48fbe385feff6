"""The SQLite ledger that all processes share. All SQL is in this package."""
