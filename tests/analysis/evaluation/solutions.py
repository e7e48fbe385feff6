"""For each sample task in order, a reference solution and a plausible wrong one. They are not shipped."""

from typing import NamedTuple


class LookUp(NamedTuple):
    right: str
    wrong: str


class Edit(NamedTuple):
    """`right` and `wrong` each take the place of `old`. `values` are what the probes must give, in order."""

    module: str
    old: str
    right: str
    wrong: str
    values: list[object]


class Raises(NamedTuple):
    name: str

    def __repr__(self):
        return f"raises {self.name}"


SOLUTIONS = [
    LookUp("28", "21"),
    Edit(
        "fines",
        'late * settings.get("daily_fine", branch)',
        'min(late * settings.get("daily_fine", branch), settings.get("fine_cap", branch))',
        'min(late * settings.get("daily_fine", branch), 900)',
        [0, 250, 900, 885, 100],
    ),
    LookUp("LEND_OPT_FINE_CAP", "LEND_FINE_CAP"),
    Edit(
        "fines",
        'f"${cents // 100}.{cents % 100}"',
        """f"{'-' if cents < 0 else ''}${abs(cents) // 100}.{abs(cents) % 100:02}\"""",
        'f"${cents // 100}.{cents % 100:02}"',
        ["$3.05", "$0.00", "$1234.50", "-$0.05", "-$2.50"],
    ),
    LookUp("210", "211"),
    Edit(
        "loans",
        'return start + timedelta(days=settings.get("loan_days", branch))',
        'due = start + timedelta(days=settings.get("loan_days", branch))\n'
        "    while due.weekday() == 6 or (due.month, due.day) == (1, 1):\n"
        "        due += timedelta(days=1)\n"
        "    return due",
        'due = start + timedelta(days=settings.get("loan_days", branch))\n'
        "    return due + timedelta(days=due.weekday() == 6 or (due.month, due.day) == (1, 1))",
        ["2024-03-23", "2024-03-25", "2025-01-02", "2024-01-02", "2022-01-03"],
    ),
    LookUp("fine, reminder", "bill, fine"),
    Edit(
        "isbn",
        "    if len(digits) != 13",
        '    if len(digits) == 10 and digits[:9].isdigit() and digits[9] in "0123456789X":\n'
        '        return sum((10 - n) * "0123456789X".index(d) for n, d in enumerate(digits)) % 11 == 0\n'
        "    if len(digits) != 13",
        "    if len(digits) == 10 and digits.isdigit():\n"
        "        return sum((10 - n) * int(d) for n, d in enumerate(digits)) % 11 == 0\n"
        "    if len(digits) != 13",
        [[True, True, True, True], [False, False, False, False]],
    ),
    LookUp("letter", "sms"),
    Edit(
        "catalogue",
        "sorted(titles)",
        'sorted(titles, key=lambda title: __import__("re").sub(r"^(the|an?) ", "", title.lower()))',
        'sorted(titles, key=lambda title: __import__("re").sub(r"^(the|an?) ?", "", title.lower()))',
        [["An Owl", "a Pond", "The Quay"], ["apples", "Bees"], ["Kites", "Theatre"], ["Anvils", "The Bees", "Moss"]],
    ),
    LookUp("4", "25"),
    Edit(
        "catalogue",
        "len(titles) // PAGE_SIZE",
        "max(1, -(-len(titles) // PAGE_SIZE))",
        "len(titles) // PAGE_SIZE + 1",
        [[1, 1, 1, 1, 2, 2, 2, 3], 34],
    ),
    LookUp("fine_cap", "hold_days"),
    Edit(
        "holds",
        "[*queue, name]",
        "list(queue) if name.lower() in map(str.lower, queue) else [*queue, name]",
        "list(dict.fromkeys([*queue, name]))",
        [["Ana", "Bo"], ["Ana", "Bo"], ["Ana", "Bo"], ["Ana"]],
    ),
    LookUp("75", "45"),
    Edit(
        "export",
        '"".join(",".join(row) + "\\n" for row in rows)',
        '(text := __import__("io").StringIO(), __import__("csv").writer(text, lineterminator="\\n").writerows(rows))'
        "[0].getvalue()",
        """"".join(",".join(f'"{cell}"' if "," in cell else cell for cell in row) + "\\n" for row in rows)""",
        [
            "title,due,branch\nMoss,2024-03-01,central\n",
            'title,due,branch\n"Salt, Sand",2024-03-01,central\n',
            'title,due,branch\n"The ""Owl""",2024-03-01,central\n',
        ],
    ),
    LookUp("WantedByAnother", "NotRenewable"),
    Edit(
        "members",
        'word[0] for word in member.name.split(" ")',
        'word[0].upper() for word in member.name.replace("-", " ").split()',
        "word[0].upper() for word in member.name.split()",
        ["AB", "AB", "AMB", ""],
    ),
    LookUp("lending/isbn.py", "lending/holds.py"),
    Edit(
        "loans",
        "    return replace(loan, due=due_date(today, loan.branch)",
        "    if today > loan.due:\n"
        "        raise NotRenewable(loan.title)\n"
        "    return replace(loan, due=due_date(loan.due, loan.branch)",
        "    if today >= loan.due:\n"
        "        raise NotRenewable(loan.title)\n"
        "    return replace(loan, due=due_date(loan.due, loan.branch)",
        ["2024-03-26", "2024-03-26", Raises("NotRenewable"), Raises("WantedByAnother"), 1],
    ),
]
