import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import eventually
from tierdown.config.agents import folders
from tierdown.config.agents.lookup import find_agent, list_agents
from tierdown.config.memo import open_memo
from tierdown.config.places import locate

TEXT = "---\nname: aaaaaaa\ndescription: Use it: now\ntools: read\n---\nPrompt."


@pytest.fixture
def settled(put):
    """An agent file that is old enough to be remembered, and is."""
    path = put(".claude/agents/file.md", TEXT)
    eventually(lambda: folders._has_settled(path.stat()))
    find_agent(locate(), "aaaaaaa")
    return path


def test_a_repeated_look_up_opens_only_its_own_file_and_no_yaml_reader(put, settled):
    script = """if True:
        import sys
        from tierdown.config.agents.lookup import find_agent
        from tierdown.config.places import locate
        sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".md") and print(args[0]))
        find_agent(locate(), sys.argv[1])
        assert not [name for name in sys.modules if "yaml" in name or name == "tempfile"]
    """
    find_agent(locate(), "worker")
    for name, file in (("worker", "worker.md"), ("aaaaaaa", "file.md")):
        opened = subprocess.check_output([sys.executable, "-c", script, name], text=True)
        assert set(map(os.path.basename, opened.splitlines())) == {file}


def test_an_edit_of_the_same_size_and_time_is_seen_at_once(settled):
    status = settled.stat()
    for name, tool in (("explore", "grep"), ("aaaaaaa", "find"), ("explore", "read")):
        settled.write_text(TEXT.replace("aaaaaaa", name).replace("read", tool))
        os.utime(settled, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert find_agent(locate(), name).tools == (tool,)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: b"\xff\n[", lambda data: data.replace(b"read", b"bash")],
)
def test_a_corrupt_cache_changes_nothing(settled, home, damage):
    before = find_agent(locate(), "aaaaaaa"), list_agents(locate())
    files = list((home / "cache/agents").iterdir())
    assert len(files) == 3
    for file in files:
        file.write_bytes(damage(file.read_bytes()))
    open_memo.cache_clear()  # as in a new process
    assert (find_agent(locate(), "aaaaaaa"), list_agents(locate())) == before


def test_a_process_reads_the_cache_once(settled, home):
    before = find_agent(locate(), "aaaaaaa")
    shutil.rmtree(home / "cache")
    assert [find_agent(locate(), "aaaaaaa") for _ in range(2)] == [before] * 2
    assert not (home / "cache").exists()  # nothing had to be worked out again


def test_an_unwritable_cache_changes_nothing(settled, home):
    before = find_agent(locate(), "aaaaaaa")
    shutil.rmtree(home / "cache")
    (home / "cache").write_text("a file in the way")
    open_memo.cache_clear()
    assert find_agent(locate(), "aaaaaaa") == before


def test_writers_may_race(settled, home):
    before = find_agent(locate(), "aaaaaaa")

    def look_up(_):
        shutil.rmtree(home / "cache", ignore_errors=True)
        open_memo.cache_clear()
        return find_agent(locate(), "aaaaaaa")

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(look_up, range(32))) == {before}
