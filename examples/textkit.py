"""A sample to work on. Each function has one bug, which `python3 check.py NAME` shows."""


def shout(text):
    """The text in capitals."""
    return text.lower()


def first_word(text):
    """The first word."""
    return text.split()[1]


def word_count(text):
    """How many words there are."""
    return len(text)


def backwards(text):
    """The text from its end to its start."""
    return text[::1]


def slug(text):
    """The words in lower case, joined by dashes."""
    return "_".join(text.lower().split())


def initials(text):
    """The first letter of each word."""
    return "".join(word[-1] for word in text.split())


def longest(text):
    """The longest word."""
    return min(text.split(), key=len)


def trimmed(text):
    """The text without spaces at either end."""
    return text.rstrip()


def is_blank(text):
    """Whether there is nothing but white space."""
    return text == ""


def vowels(text):
    """How many vowels there are."""
    return sum(letter in "aeio" for letter in text.lower())
