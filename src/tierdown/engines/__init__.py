"""Engines hold one conversation with one model. They choose nothing."""
