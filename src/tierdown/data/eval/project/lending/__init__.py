"""Loans, holds and fines for a small public library."""
