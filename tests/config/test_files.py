import os

import pytest

from tierdown.config.files import MEGABYTE, read_text, write_atomically
from tierdown.errors import ConfigError


@pytest.mark.parametrize("content", ["é\nb\n", "\ufeffé\r\nb\r\n", "é\rb\r"])
def test_a_mark_and_line_ends_make_no_difference(workspace, content):
    (workspace / "f").write_bytes(content.encode())
    assert read_text(workspace / "f") == "é\nb\n"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (os.mkdir, "Is a directory"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_bytes(b"x" * (MEGABYTE + 1)), "limit of 1 MB"),
        (lambda path: path.write_bytes("a\né".encode("latin-1")), "line 2: this is not UTF-8"),
        (lambda path: path.write_bytes("a".encode("utf-16")), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(workspace, make, cause):
    make(workspace / "f")
    with pytest.raises(ConfigError, match=cause) as caught:
        read_text(workspace / "f")
    assert str(workspace / "f") in caught.value.message


def test_a_replaced_file_keeps_its_link_and_permissions(workspace):
    (workspace / "real").write_text("old")
    (workspace / "real").chmod(0o640)
    (workspace / "link").symlink_to("real")
    write_atomically(workspace / "link", "new")
    assert (workspace / "link").is_symlink()
    assert (workspace / "real").read_text() == "new"
    assert (workspace / "real").stat().st_mode & 0o777 == 0o640


def test_a_new_file_is_private(workspace):
    write_atomically(workspace / "a/b", b"new")
    assert (workspace / "a/b").stat().st_mode & 0o777 == 0o600


def test_a_failed_write_leaves_the_old_file_and_nothing_else(workspace):
    (workspace / "f").write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_atomically(workspace / "f", "\ud800")
    assert [(path.name, path.read_text()) for path in workspace.iterdir()] == [("f", "old")]
