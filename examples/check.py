"""Checks the named functions of textkit.py, or all of them."""

import sys

import textkit

CASES = {
    "shout": ("hey", "HEY"),
    "first_word": ("one two", "one"),
    "word_count": ("one two", 2),
    "backwards": ("abc", "cba"),
    "slug": ("Tea Time", "tea-time"),
    "initials": ("Tea Room", "TR"),
    "longest": ("a bcd ef", "bcd"),
    "trimmed": (" a ", "a"),
    "is_blank": ("  ", True),
    "vowels": ("tofu", 2),
}

for name in sys.argv[1:] or CASES:
    text, expected = CASES[name]
    if (result := getattr(textkit, name)(text)) != expected:
        sys.exit(f"{name}({text!r}) gave {result!r}, not {expected!r}")
