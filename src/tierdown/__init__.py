"""Tiered subagents."""
