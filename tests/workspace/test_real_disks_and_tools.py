"""Worktrees with a real Cargo, and undo on a real disk that ignores letter case."""

import os
import shutil
import subprocess

import pytest

import tierdown
from tests import toolchains
from tests.workspace.test_isolation import both
from tests.workspace.test_no_loss import undone_exactly
from tests.writers import obey, put, read, sh

pytestmark = pytest.mark.real


async def test_cargo_finds_its_neighbour_and_no_answer_passes_by_a_siblings_build(busy_repo, tmp_path, monkeypatch):
    toolchains.require("cargo")
    for name in ("PATH", "RUSTUP_HOME"):
        monkeypatch.setenv(name, toolchains.environment()[name])
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "target"))
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    put({"../b/Cargo.toml": package.format("b"), "../b/src/lib.rs": "pub const N: i32 = 2;"})
    put({"Cargo.toml": package.format("a") + '[dependencies]\nb = { path = "../b" }', ".gitignore": "target"})
    put({"src/main.rs": 'fn main() { assert_eq!(include!("n"), b::N) }', "src/n": "0"})
    # The wrong answer is older than the right one's build, so in a shared folder Cargo would not build it.
    wrong = "echo 1 > src/n; touch -d yesterday src/*"
    runs = await both(tmp_path, "echo 2 > src/n", wrong, verify="cargo run -q --offline", hold=True)
    assert [run.error_code for run in runs] == [None, "check_failed"], runs[0].error

    # A child that has mended only what it built.
    put({"src/main.rs": 'fn main() { assert_eq!(include!(concat!(env!("OUT_DIR"), "/n")), b::N) }'})
    put({"build.rs": 'fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/n", "1").unwrap() }'})
    task = "$ cargo build -q --offline; echo 2 | tee target/debug/build/a-*/out/n; cargo run -q --offline && echo ok"
    async with tierdown.Runtime(settings={"escalate": False}) as runtime:
        run = await runtime.run(task, hold=True, verify="cargo run -q --offline")
    assert (run.text.split()[-1], run.error_code) == ("ok", "check_failed")


@pytest.fixture
def caseless(tmp_path, monkeypatch):
    """An exFAT disk of its own, as the current folder."""
    if os.getuid() != 0 or not shutil.which("mount.exfat-fuse") or not os.path.exists("/dev/fuse"):
        pytest.skip("mounting a disk needs root, and the packages exfat-fuse and exfatprogs")
    image, disk = tmp_path / "image", tmp_path / "disk"
    disk.mkdir()
    sh(f"truncate -s 20M {image} && mkfs.exfat {image} && mount -t exfat-fuse -o loop {image} {disk}")
    monkeypatch.chdir(disk)
    yield
    os.chdir(tmp_path)
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.usefixtures("caseless")
@pytest.mark.parametrize("isolate", [False, True])
def test_a_rename_that_changes_only_letter_case(scripted, isolate):
    scripted.script(obey)
    put({"button.js": "b", "src/c": "c"})
    assert read("BUTTON.JS") == "b"
    sh("git init -q && git add -A")
    run = undone_exactly("$ mv button.js x; mv x Button.js; mv src x; mv x Src", isolate=isolate)
    assert run.files_changed == ("Button.js", "Src/c", "button.js", "src/c")
