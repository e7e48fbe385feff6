"""Tells which values of variables are secrets, and which of those can be hidden without garbling other text."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

SHORTEST_SECRET = 8
_LONGEST_WORD = 12  # a value of letters alone that is no longer could be any word of a project's
_LONGEST_NUMBER = 15

_SECRET_NAME = re.compile(
    r"PASSW(OR)?D|PASSPHRASE|SECRET|CREDENTIAL|(TOKEN|APIKEY)(_|$)|_PWD(_|$)|"
    r"(^|_)(KEYS?|PASS|PW|AUTH|AUTHORIZATION|PAT|SALT|COOKIE)(_|$)"
)
# A name that says where a secret is, or how it is used, or that it is none.
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|ID|ARN|HOST|SOCK|TYPE|METHOD|MODE|PREFIX|USER|USERNAME|EMAIL|DOMAIN|STORE|"
    r"PROVIDER|BACKEND|ALGORITHM|REGION|ISSUER|AUDIENCE|TTL|EXPIRY|LENGTH)$|PUBLIC|PUBLISHABLE|^GIT_CONFIG_KEY_"
)
_URL_WITH_PASSWORD = re.compile(r"://([^\s:/@]*):([^\s,;]+)@")
_PASSWORD_FIELD = re.compile(r"(?i)(?:^|[\s;?&])(password|pwd|token|secret|api_?key|accountkey)=([^\s;&]+)")
_TEMPLATE = re.compile(r"^[$%<{\[*]+[\w .:()-]*[>}\]%*]*s?$|\$\{|\{\{|^(.)\1*$")
_PATH = re.compile(r"(~|\.{0,2})(/[a-z0-9_.-]+)+/?")
_ORDINARY_WORDS = frozenset(
    """a access admin api app auth change changeme changethis ci db default demo dev development disabled dummy enabled
    example fake false guest here in insecure is it jwt key local localhost me minioadmin mock mongo my mypassword
    mysecret mysecretpassword mysql no none not null off on pass passwd password placeholder please postgres
    postgresql production rabbitmq redis replace required root sample secret staging super supersecret test testing
    this todo token true undefined user username value xxx yes your""".split()  # noqa: SIM905
)


class Pair(NamedTuple):
    """A secret with what stands before it: its variable's name, or the user's name in a URL."""

    name: str
    value: str
    is_in_url: bool = False


class FoundSecrets(NamedTuple):
    anywhere: frozenset[str] = frozenset()  # are hidden wherever they stand
    pairs: frozenset[Pair] = frozenset()  # are hidden only beside their names


def secrets_among(variables: Mapping[str, str]) -> FoundSecrets:
    """The values of the secret-like variables, and the passwords in the others."""
    secret = {name: value for name, value in variables.items() if _is_secret_name(name)}
    others = {name: value for name, value in variables.items() if name not in secret}
    pairs = [Pair(name, value) for name, value in secret.items() if not _PATH.fullmatch(value)]
    for name, value in variables.items():
        pairs += _passwords_in(value)
        if "WEBHOOK" in name.upper() and value.startswith("https://"):
            pairs.append(Pair(name, value.rpartition("/")[2]))
    return _sorted_out([pair for pair in pairs if not _is_ordinary(pair.value)], known=set(others.values()))


def all_values(variables: Mapping[str, str]) -> FoundSecrets:
    """For a file that must not be read at all."""
    pairs = [Pair(name, value) for name, value in variables.items()]
    return _sorted_out([*pairs, *(pair for value in variables.values() for pair in _passwords_in(value))], known=set())


def is_unmistakable(value: str) -> bool:
    """Whether a text that holds `value` most likely holds the secret, and not a word or number like it."""
    if len(value) < SHORTEST_SECRET or _is_ordinary(value):
        return False
    if re.fullmatch(r"[\d.]+", value):
        return len(value) > _LONGEST_NUMBER
    return len(value) > _LONGEST_WORD or not re.fullmatch(r"[A-Z]?[a-z_-]+|[A-Z_]+", value)


def _sorted_out(pairs: list[Pair], known: set[str]) -> FoundSecrets:
    """`known` are values that are no secret, such as a database's name that is also its password."""
    anywhere = {pair.value for pair in pairs if is_unmistakable(pair.value) and pair.value not in known}
    return FoundSecrets(
        frozenset(anywhere), frozenset(pair for pair in pairs if pair.value and pair.value not in anywhere)
    )


def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()
    return bool(_SECRET_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)


def _passwords_in(value: str) -> Iterator[Pair]:
    """Those in a URL or a connection string."""
    for user, password in _URL_WITH_PASSWORD.findall(value):
        if not re.match(r"\d+/", password):  # a port, and a path with an @ in it
            yield Pair(user, password, is_in_url=True)
            yield Pair(user, unquote(password), is_in_url=True)
    yield from (Pair(name, password) for name, password in _PASSWORD_FIELD.findall(value))


def _is_ordinary(value: str) -> bool:
    """Whether it is a stand-in such as `changeme`, `your-api-key` or `${TOKEN}`."""
    if len(value) <= 2 or (_TEMPLATE.search(value) and not re.search(r"\d", value)):
        return True
    return _ORDINARY_WORDS.issuperset(re.split(r"[-_ .]+", value.lower()))
