"""Turns a request into a job of plain data, or refuses it. Nothing here stores anything or calls a model."""
