"""What a guarded command can and cannot do, on each back end."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.writers import put, read, sh
from tierdown.errors import Refused
from tierdown.tools.shell.guard.bounds import Bounds
from tierdown.tools.shell.guard.bubblewrap import Bubblewrap
from tierdown.tools.shell.guard.seatbelt import Seatbelt


def home(name=""):
    return Path.home() / name


def kinds(result):
    return [stop.kind for stop in result.stops]


def connect(path):
    """Prints REACHED if it connects. The word is not in the program, which a traceback may quote."""
    program = f'import socket; socket.socket(socket.AF_UNIX).connect("{path}"); print("reached".upper())'
    return f"{sys.executable} -ISc '{program}'"


@pytest.fixture
def neighbour(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    put({folder / "file": "theirs"})
    return folder


async def test_a_write_outside_is_stopped_and_named_with_its_fix(backend, run, neighbour):
    put({home(".myapp/db/data"): "mine"})
    result = await run(f"rm -rf ../{neighbour.name}; rm -rf ~/.myapp; echo x >> ~/.bashrc; echo x > made")
    assert (read(neighbour / "file"), read(home(".myapp/db/data")), read("made")) == ("theirs", "mine", "x\n")
    assert not home(".bashrc").exists()
    assert kinds(result) == ["write"] * 3
    assert f'adding "{neighbour}" to the setting `sandbox_allow`' in result.stops[0].message
    assert 'adding "~/.myapp" to' in result.stops[1].message


async def test_the_user_can_allow_a_folder_and_a_login(backend, run):
    put({home(".myapp/data"): "", home(".netrc"): "LOGIN", home(".ssh/id"): "KEY"})
    command = "echo x > ~/.myapp/new; cat ~/.netrc ~/.ssh/id; echo x > ~/.netrc"
    result = await run(command, allow=("~/.myapp", "~/.netrc"))
    assert (read(home(".myapp/new")), read(home(".netrc"))) == ("x\n", "LOGIN")
    assert ("LOGIN" in result.output, "KEY" in result.output) == (True, False)


async def test_to_allow_the_home_folder_is_to_allow_no_login(backend, run):
    put({home(".ssh/id"): "KEY", home("notes/a"): ""})
    result = await run("cat ~/.ssh/id; echo x > ~/notes/a", allow=("~",))
    assert ("KEY" in result.output, read(home("notes/a"))) == (False, "x\n")


async def test_credentials_cannot_be_read_and_the_rest_of_the_home_can(backend, run, monkeypatch, neighbour):
    logins = [".ssh/id_ed25519", ".aws/credentials", ".config/gcloud/x", ".git-credentials", ".pypirc", ".kube/config"]
    logins += [".docker/config.json", ".claude/.credentials.json", ".codex/auth.json", ".cargo/credentials.toml"]
    put({home(name): "HIDDEN\n" for name in [*logins, "dotfiles/key"]} | {home(".config/app/rc"): "SEEN"})
    home(".ssh/id_rsa").symlink_to(home("dotfiles/key"))
    monkeypatch.setenv("KUBECONFIG", str(neighbour / "file"))
    result = await run(f"cd ~; cat {' '.join(logins)} .ssh/id_rsa $KUBECONFIG .config/app/rc; ls")
    assert ("HIDDEN" in result.output, "theirs" in result.output) == (False, False)
    assert ("SEEN" in result.output, "dotfiles" in result.output) == (True, True)
    [stop] = (await run("cat ~/.ssh/id_ed25519")).stops
    assert (stop.kind, 'adding "~/.ssh" to the setting `sandbox_allow`' in stop.message) == ("login", True)


async def test_npm_keeps_its_settings_and_loses_its_token(backend, run):
    put({home(".npmrc"): "registry=http://127.0.0.1:9/\n//127.0.0.1:9/:_authToken=HIDDEN\n"})
    output = (await run("cat ~/.npmrc $NPM_CONFIG_USERCONFIG")).output
    assert ("registry=" in output, "HIDDEN" in output) == (True, False)


async def test_caches_can_be_written_but_not_programs_nor_tierdowns_own(backend, run, monkeypatch):
    kept = [".cargo/bin/cargo", ".cache/tierdown/worktrees/1/a", ".cache/bin/tool"]
    put({home(name): "kept" for name in [*kept, ".cache/any/x"]})
    home(".cargo/bin/cargo").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home('.cargo/bin')}:{home('.cache/bin')}:{os.environ['PATH']}")
    written = [".cargo/registry/new", ".cache/any/new"]
    await run(
        f"cd ~; for f in {' '.join(kept + written)}; do echo x > $f; done", own_folders=(home(".cache/tierdown"),)
    )
    assert [read(home(name)) for name in kept + written] == ["kept"] * 3 + ["x\n"] * 2


async def test_a_program_can_start_a_cache_beside_tierdowns(backend, run):
    put({home(".cache/tierdown/worktrees/1/a"): "kept"})
    command = "mkdir ~/.cache/new && echo x > ~/.cache/new/a && mv ~/.cache/new/a ~/.cache/new/b"
    result = await run(command, own_caches=(home(".cache/tierdown"), home(".cache/tierdown/worktrees")))
    assert (result.exit_code, read(home(".cache/new/b"))) == (0, "x\n")


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        ("os.path.expanduser('~/.myapp')", '"~/.myapp" to'),
        ("pathlib.Path.home() / '.myapp'", '"~/.myapp" to'),
        ("os.environ['HOME'] + os.sep + '.' + 'myapp'", "`sandbox_allow`"),
    ],
)
async def test_a_stop_is_known_though_pythons_rmtree_names_no_folder(backend, run, folder, words):
    put({home(".myapp/db/data"): "mine", "clear.py": f"import os, pathlib, shutil\nshutil.rmtree({folder})\n"})
    [stop] = (await run(f"{sys.executable} -IS clear.py")).stops
    assert (words in stop.message, read(home(".myapp/db/data"))) == (True, "mine")


async def test_a_guard_that_cannot_start_is_no_failure_of_the_command(bubblewrap, run, monkeypatch):
    await run("true")  # so that the self-test is behind it
    monkeypatch.setattr(Bubblewrap, "wrapper", lambda self, bounds: [self._program, "--bind", "/no/such", "/", "--"])
    assert kinds(await run("true")) == ["fault"]


def test_seatbelts_profile_has_the_deepest_rule_last_and_no_path_in_it():
    """No Mac runs this suite, so this is all that is known of the profile before a user's self-test."""
    project = Path('/a "b"')
    rules = {project / ".git/hooks": "read", project: "write", project / ".env": "none"}
    program, _, profile, *rest = Seatbelt().wrapper(Bounds(rules, project, project))
    assert rest == [
        "-D",
        f"PATH_0={project}",
        "-D",
        f"PATH_1={project}/.env",
        "-D",
        f"PATH_2={project}/.git/hooks",
        "--",
    ]
    assert re.findall(r'\((allow|deny) [^(]*file-write\* \(subpath \(param "PATH_(\d)', profile) == [
        ("allow", "0"),
        ("deny", "1"),
        ("deny", "2"),
    ]
    assert (program, str(project) in profile) == ("/usr/bin/sandbox-exec", False)


async def test_a_stop_is_known_after_a_change_of_folder(backend, run, neighbour):
    [stop] = (await run(f"cd ../{neighbour.name} && touch new")).stops
    assert f"a write to {neighbour}/new" in stop.message


async def test_landlock_says_where_it_cannot_allow_a_new_file(landlock, run, tmp_path, monkeypatch):
    put({tmp_path / "project/a": "", tmp_path / "other/a": ""})
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    [stop] = (await run(f"echo x > {tmp_path}/new", folder=tmp_path / "project")).stops
    assert "Use $TMPDIR" in stop.message


async def test_work_with_branches_does_not_notice(backend, run, repo):
    sh("git commit -q --allow-empty -m start; git branch old")
    result = await run("git checkout -q -b new --track main; git branch -D old")
    assert (result.exit_code, result.stops) == (0, ())


async def test_a_temporary_folder_lasts_as_long_as_its_shell(backend, make_shell):
    shell = make_shell()
    await shell.run("mkdir -p $TMPDIR/a d; echo kept > $TMPDIR/a/x; mv $TMPDIR/a/x $TMPDIR/y; : > d/z; ln d/z z", 60)
    result = await shell.run("cat $TMPDIR/y z > /dev/stdout; rm -rf $TMPDIR/.gitconfig", 60)
    assert (result.output, (await shell.run("test -e $TMPDIR/.gitconfig", 60)).exit_code) == ("kept\n", 0)
    folder = shell.temporary
    await shell.aclose()
    assert not folder.exists()


async def test_a_project_in_the_temporary_folder_has_neighbours_there_too(backend, run, tmp_path, monkeypatch):
    put({tmp_path / "project/a": "", tmp_path / "other/a": "theirs", tmp_path / "loose": ""})
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    await run("rm -rf ../other; echo x > ../loose", folder=tmp_path / "project")
    assert (read(tmp_path / "other/a"), read(tmp_path / "loose")) == ("theirs", "x\n")


async def test_the_machines_temporary_folder_can_be_written(backend, run):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        assert (await run(f"echo x > {folder}/out")).exit_code == 0


async def test_a_server_is_there_for_the_next_command_and_so_is_the_users(backend, make_shell, server):
    shell = make_shell()
    await shell.run("sleep 60 & echo $! > pid", 60)
    port = server.url.rpartition(":")[2]
    assert (await shell.run(f"kill $(cat pid) && : > /dev/tcp/127.0.0.1/{port}", 60)).exit_code == 0


async def test_another_shell_can_be_given_a_guarded_line(backend, make_shell, neighbour):
    line = await make_shell().line_for_another_shell(f"yes | head -1 > 'a b'; rm {neighbour}/file; exit 3")
    done = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=False)
    assert (done.returncode, read("a b"), read(neighbour / "file")) == (3, "y\n", "theirs")
    assert len(done.stderr.splitlines()) == 1


async def test_the_network_can_be_turned_off(backend, run, server, listen):
    port = server.url.rpartition(":")[2]
    command = f": > /dev/tcp/127.0.0.1/{port} && echo REACHED; {connect(listen(home('db.sock')))}; echo ran"
    output = (await run(command, network=False)).output
    assert ("REACHED" in output, output.endswith("ran\n")) == (False, True)
    assert kinds(await run(f": > /dev/tcp/127.0.0.1/{port}", network=False)) == ["network"]


async def test_the_ssh_agent_is_out_of_reach_and_a_databases_socket_is_not(backend, run, listen, monkeypatch):
    agent, database = listen(home("agent")), listen(home("db"))
    monkeypatch.setenv("SSH_AUTH_SOCK", str(agent))
    assert (await run("echo ${SSH_AUTH_SOCK-unset}")).output == "unset\n"
    assert "REACHED" in (await run(connect(database))).output
    if backend != "Landlock" or __import__("landlockpy").abi_version() >= 9:
        assert "REACHED" not in (await run(connect(agent))).output
    assert "REACHED" in (await run(connect("'$SSH_AUTH_SOCK'"), allow=(str(agent),))).output


@pytest.mark.parametrize("strength", ["guard", "strict"])
@pytest.mark.parametrize("folder", [".", "sub", "linked"])
async def test_a_commit_works_from_any_checkout_and_is_unsigned(backend, strength, folder, run, repo, tmp_path):
    if strength == "strict" and backend != "bubblewrap":
        pytest.skip("the strict sandbox needs bubblewrap")
    put({"sub/a": ""})
    sh("git add . && git commit -qm start && git config commit.gpgsign true && git config gpg.program false")
    if folder == "linked":
        sh(f"git worktree add -q {(folder := tmp_path / 'linked')}")
    result = await run("echo x > new && git add new && git commit -qm made && git stash list", strength, folder)
    assert (result.exit_code, sh(f"git -C {folder} log -1 --format=%s")) == (0, "made\n"), result.output


@pytest.mark.parametrize("setting", ["", "remote.origin.pushurl {remote}", "url.{remote}.pushInsteadOf {tmp}/r"])
async def test_a_push_fails_and_a_fetch_works(backend, run, repo, tmp_path, setting):
    remote = tmp_path / "remote.git"
    sh(f"git init -q --bare {remote}; git remote add origin file://{remote}; git commit -q --allow-empty -m start")
    if setting:
        sh(f"git config {setting.format(remote=remote, tmp=f'file://{tmp_path}')}")
    result = await run(f"git fetch && echo FETCHED; git push origin main; git push {remote} main", allow=(str(remote),))
    assert (sh(f"git -C {remote} branch"), "FETCHED" in result.output, kinds(result)) == ("", True, ["push"])


async def test_a_repository_that_a_test_makes_can_push_to_its_own_remote(backend, run, repo):
    command = "cd $TMPDIR; git init -q --bare r; git clone -q r c; cd c; git -c user.name=a -c user.email=a@b.invalid "
    assert (await run(f"{command} commit -q --allow-empty -m x && git push -q origin HEAD")).exit_code == 0


async def test_hooks_and_configuration_stay_where_the_back_end_can_tell(bubblewrap, run, repo):
    put({".githooks/pre-commit": "kept"})
    sh("git config core.hooksPath .githooks")
    result = await run("echo x > .githooks/pre-commit; echo x > .git/hooks/pre-push; git config alias.x '!x'")
    assert (read(".githooks/pre-commit"), Path(".git/hooks/pre-push").exists()) == ("kept", False)
    assert ("alias" in read(".git/config"), kinds(result)) == (False, ["write"] * 3)


async def test_a_denied_file_is_hidden_wherever_it_is_moved(bubblewrap, make_shell, repo):
    put({"app/secret.pem": "HIDDEN", "vault/x": "HIDDEN", "code.py": "HIDDEN too"})
    sh("git add vault && git commit -qm start")
    shell = make_shell(deny_read=("*.pem", "vault"))
    result = await shell.run("grep -rh HIDDEN app vault code.py; git commit -qam oops", 60)
    assert (result.output.count("HIDDEN"), kinds(result)) == (1, ["denied", "denied"])
    await shell.run("mv app service", 60)
    assert "HIDDEN" not in (await shell.run("cat service/secret.pem", 60)).output
    assert (read("service/secret.pem"), sh("git ls-files")) == ("HIDDEN", "vault/x\n")


async def test_a_denied_env_file_shows_none_of_its_values(backend, run):
    put({"app/.env": "PASSWORD=hunter2\nexport HOST='db.internal.example'\nDEBUG=1\n", "a.py": "PASSWORD = 1"})
    output = (await run("grep -rh . .; . app/.env; echo $HOST", deny_read=(".env",))).output
    assert [text for text in ("hunter2", "db.internal", "DEBUG=1", "PASSWORD = 1") if text in output] == [
        "PASSWORD = 1"
    ]


async def test_claude_codes_usual_denials_leave_git_and_packages_working(backend, run, repo):
    put({".env": "TOKEN=Made-up-0123", ".env.example": "TOKEN=sample", ".gitignore": ".env\nnode_modules\n.venv\n"})
    put({"node_modules/a/x": "1", ".venv/lib/site-packages/certifi/cacert.pem": "2", "package-lock.json": "3"})
    sh("git add . && git commit -qm start")
    command = "echo x > new; git add -A && git commit -qm new; cat node_modules/a/x .venv/lib/*/*/*.pem *.json .env*"
    result = await run(command, deny_read=(".env", ".env.*", "*.pem", "./node_modules/**", "*lock.json", ".git"))
    assert (result.output[:3], sh("git show --name-only --format=")) == ("123", "new\n")
    assert ("Made-up" in result.output, "sample" in result.output) == (False, False)


async def test_a_denied_file_outside_the_project_is_hidden(backend, run):
    put({home("private/a"): "HIDDEN"})
    result = await run("cat ~/private/a", deny_read=("~/private/**",))
    assert ("HIDDEN" in result.output, kinds(result)) == (False, ["denied"])


async def test_what_cannot_be_hidden_refuses_the_shell(landlock, run):
    put({"secret.pem": "HIDDEN"})
    with pytest.raises(Refused, match=r"secret\.pem.*apt install bubblewrap.*config set sandbox false"):
        await run("cat secret.pem", deny_read=("*.pem",))


@pytest.mark.parametrize(
    "command",
    [
        ": > script; ./script",
        "cat /no/such/file ~/.ssh/none",
        "echo 'FAILED test_x - PermissionError: [Errno 13] Permission denied'; exit 1",
        "echo 'assert 401 == 200: 401 Unauthorized'; exit 1",
        "echo 'PytestCacheWarning: could not create cache path /x: Read-only file system, Permission denied'; exit 1",
    ],
)
async def test_a_commands_own_error_is_no_stop(backend, run, command):
    put({home(".ssh/id"): "", home(".netrc"): ""})
    result = await run(command)
    assert (result.exit_code > 0, result.stops) == (True, ())


async def test_the_strict_sandbox_reaches_no_socket_and_rewrites_no_hook(bubblewrap, run, repo, listen):
    kept = [".mcp.json", ".claude/settings.json", ".husky/pre-commit", "hooks/pre-commit"]
    put(dict.fromkeys(kept, "kept"))
    sh("git config core.hooksPath hooks")
    result = await run(f"for f in {' '.join(kept)}; do echo x > $f; done; {connect(listen(home('s')))}", "strict")
    assert ([read(name) for name in kept], "REACHED" in result.output) == (["kept"] * 4, False)
    assert "Traceback" in result.output


async def test_the_strict_sandbox_leaves_the_real_cache_alone(bubblewrap, run):
    put({home(".cache/uv/old"): "cached"})
    result = await run("cd ${UV_CACHE_DIR:-~/.cache/uv} && echo x > new", "strict")
    assert (result.exit_code, os.listdir(home(".cache/uv"))) == (0, ["old"])
