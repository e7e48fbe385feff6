"""Book numbers."""


def clean(text: str) -> str:
    return text.replace("-", "").replace(" ", "").upper()


def is_valid(text: str) -> bool:
    digits = clean(text)
    if len(digits) != 13 or not digits.isdigit():
        return False
    return sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(digits)) % 10 == 0
