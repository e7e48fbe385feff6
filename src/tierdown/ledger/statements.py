"""The SQL that writes a row from a table of its columns. The names are always tierdown's own."""

from collections.abc import Mapping, Sequence

Statement = tuple[str, Sequence[object]]


def insert(table: str, columns: Mapping[str, object], *, or_replace: bool = False) -> Statement:
    verb = "INSERT OR REPLACE" if or_replace else "INSERT"
    marks = ", ".join("?" * len(columns))
    return f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({marks})", tuple(columns.values())


def update(table: str, columns: Mapping[str, object], **where: object) -> Statement:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    conditions = " AND ".join(f"{column} = ?" for column in where)
    return f"UPDATE {table} SET {assignments} WHERE {conditions}", (*columns.values(), *where.values())
