"""What the desk can be told. `code` is printed on the slip."""


class LendingError(Exception):
    code = 100


class Blocked(LendingError):
    code = 210


class TooManyLoans(Blocked):
    code = 211


class OwesTooMuch(Blocked):
    pass


class NotRenewable(LendingError):
    code = 320


class WantedByAnother(NotRenewable):
    code = 324
