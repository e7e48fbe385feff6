"""Measures pass rate and cost on a user's tasks.

`bench` makes a trial ready, in a copy of the project. The tasks are a file's, `sample`'s, or made from `commits`.
`trials` runs them under three policies, which `scores` compares; `survey` runs them on many options, as evidence.
"""
