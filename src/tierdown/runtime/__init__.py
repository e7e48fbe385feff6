"""Owns runs: the queue, locks, limits, retries, checks and the ledger."""
