"""Finding titles."""

PAGE_SIZE = 3


def shelf_order(titles: list[str]) -> list[str]:
    return sorted(titles)


def search(titles: list[str], words: str) -> list[str]:
    return [title for title in shelf_order(titles) if words.lower() in title.lower()]


def page(titles: list[str], number: int) -> list[str]:
    """Pages count from 1."""
    return titles[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]


def page_count(titles: list[str]) -> int:
    return len(titles) // PAGE_SIZE
