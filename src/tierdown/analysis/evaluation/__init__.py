"""Measures pass rate and cost on a user's tasks, under three policies.

`trials` runs them, each in a copy that `copies` makes; `scores` compares them; `sample` has the shipped tasks.
"""
