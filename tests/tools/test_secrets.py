"""What is kept out of the model's requests and the ledger, and what is left as it is."""

import json
import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tierdown
from tests.writers import once, put, read, sh
from tierdown.testing import call
from tierdown.tools.redact import MARKER
from tierdown.tools.secret_files import SecretFiles
from tierdown.tools.secrets import Secrets

TOKEN, PASSWORD, STRIPE = "ghp_MadeUp0123456789abcdef", "Pa55/w0rd!x", "sk_test_MadeUp42abc"


class NoKeys:
    secrets = secret_variables = staticmethod(tuple)


def redactor(**variables):
    secrets = Secrets(NoKeys(), variables)
    secrets.learn_project(Path.cwd())
    return secrets.redact


def everything_kept(server, home):
    stored = (path.read_bytes().decode(errors="replace") for path in home.iterdir() if path.is_file())
    return "".join([*(json.dumps(request.body) for request in server.requests), *stored])


def test_secrets_reach_neither_the_model_nor_the_ledger_and_commands_can_use_them(
    busy_repo, scripted, home, monkeypatch
):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{PASSWORD}@localhost/app")
    put({"sub/.env": f"STRIPE_KEY={STRIPE}\nDB_PASSWORD=hunter2\n"})
    show = "env; cat sub/.env"
    task = f"Use {STRIPE}.\n$ {show}; echo $GITHUB_TOKEN > used"
    run = tierdown.run(task, verify=f"{show}; false", attach=["sub/.env"])
    kept = everything_kept(scripted, home) + run.text + run.error
    assert [secret for secret in (TOKEN, PASSWORD, STRIPE, "hunter2") if secret in kept] == []
    assert (f"postgres://app:{MARKER}@localhost/app" in kept, read("used")) == (True, f"{TOKEN}\n")


@pytest.mark.parametrize(("file", "isolate"), [(".env", False), ("sub/new/.env", False), ("sub/new/.env", True)])
def test_a_file_that_a_command_writes_is_learnt_too(busy_repo, file, isolate):
    line = f"mkdir -p sub/new; echo API_KEY=$RANDOM-made-up-$RANDOM > {file}; cut -d= -f2 {file}"
    assert once(f"$ {line}", isolate=isolate).text == f"Done.\n{MARKER}"


def test_a_secret_that_the_user_saves_while_the_child_thinks_is_kept_from_a_checks_output(busy_repo, scripted):
    def saving(request):
        put({"sub/.env": f"API_KEY={TOKEN}"})
        return "Done."

    scripted.script(saving)
    run = once("task", verify="cut -d= -f2 sub/.env; false")
    assert (TOKEN in run.error, MARKER in run.error) == (False, True)


def test_a_child_cannot_put_the_marker_over_a_secret(busy_repo, scripted):
    put({".env": (original := f"STRIPE_KEY={STRIPE}\nDEBUG=0\n")})
    shown = original.replace(STRIPE, MARKER)
    scripted.script(
        call("read", path=".env"),
        call("write", path=".env", content=shown),
        call("write", path=".env", content="STRIPE_KEY=your-key\n"),
        call("write", path="new", content=shown),
        call("bash", command=f"echo '{shown}' > .env"),
        call("edit", path=".env", edits=[{"oldText": "DEBUG=0", "newText": "DEBUG=1"}]),
        "Done.",
    )
    once("task")
    assert (read(".env"), os.path.exists("new")) == (original.replace("=0", "=1"), False)


@pytest.mark.parametrize(
    "name",
    ["GITHUB_TOKEN", "PGPASSWORD", "MYSQL_PWD", "npm_config__authToken", "SECRET_KEY_BASE", "API_KEY_2", "DB_PASS"],
)
def test_a_secret_like_name(name):
    assert redactor(**{name: TOKEN})(f"<{TOKEN}>") == f"<{MARKER}>"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[
            (name, TOKEN)
            for name in ("TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME", "KEYBOARD", "STRIPE_PUBLIC_KEY", "PWD")
        ],
        ("SSH_AUTH_SOCK", "/tmp/ssh-Ab12/agent.1"),
        ("GOOGLE_CREDENTIALS", "/home/me/key.json"),
        ("AUTH_URL", "https://auth.example.test/v2"),
        *[("DB_PASSWORD", value) for value in ("1", "true", "postgres", "password", "changeme", "your-api-key-here")],
        ("DATABASE_URL", "postgres://postgres:postgres@localhost:5432/app"),
        ("DATABASE_URL", "postgres://app:${DB_PASSWORD}@db/app"),
        ("REGISTRY", "http://localhost:4873/@scope/name"),
    ],
)
def test_an_ordinary_value_stays(name, value):
    text = f"{name}={value} and {value}"
    assert redactor(**{name: value})(text) == text


@pytest.mark.parametrize("value", ["hunter2", "shopfront", "12345678"])
def test_a_short_or_wordlike_secret_is_hidden_only_beside_its_name(value):
    redact = redactor(DB_PASSWORD=value, DATABASE_URL=f"mysql://app:{value}@db")
    for form in ("DB_PASSWORD={}", 'declare -x DB_PASSWORD="{}"', "{{'DB_PASSWORD': '{}'}}", "mysql://app:{}@db"):
        assert redact(form.format(value)) == form.format(MARKER)
    assert redact(f"import {value}; DB_PASSWORD={value}0") == f"import {value}; DB_PASSWORD={value}0"


@pytest.mark.parametrize(
    "url", ["https://me:{}@git.example.test/a", "redis://:{}@cache", "https://{}@git.example.test"]
)
def test_a_password_in_any_url(url):
    assert redactor()(url.format(TOKEN)) == url.format(MARKER)


@pytest.mark.parametrize(
    "saved",
    [
        f"\ufeffAPI_KEY={TOKEN}\r\n",
        f"export api_key = '{TOKEN}'  # mine\n",
        f'not a line\n\nAPI_KEY="{TOKEN}"',
        f"# API_KEY={TOKEN}\nAPI_KEY=other\n",
        f"API_KEY={TOKEN}\nAPI_KEY=other\n",
        f'PRIVATE_KEY="-----BEGIN KEY-----\\n{TOKEN}\\n-----END KEY-----"\n',
        f'DB="Server=db;Password={TOKEN};"\n',
        f"SLACK_WEBHOOK_URL=https://hooks.example.test/T1/{TOKEN}\n",
    ],
)
def test_an_env_file_as_people_save_it(saved):
    put({"config/.env.local": saved})
    assert redactor()(f"-----BEGIN KEY----- {TOKEN}") == f"-----BEGIN KEY----- {MARKER}"


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        (".npmrc", f"registry=https://npm.example.test/\n//npm.example.test/:_authToken={TOKEN}\n"),
        (".yarnrc.yml", f"npmAuthToken: {TOKEN}\r\n"),
        (".pypirc", f"[ours]\nusername = __token__\npassword = {TOKEN}\n"),
        (".netrc", f"machine example.test login me password {TOKEN}\n"),
        ("config/secrets.yaml", f"a:\n  api_key: changeme\nb:\n  api_key: '{TOKEN}' # live\n"),
        (".streamlit/secrets.toml", f'db_password = "{TOKEN}"\n'),
        ("client_secret_1.json", f'{{"web":{{"client_id":"x","client_secret":"{TOKEN}"}}}}'),
        ("service-account.json", f'{{"private_key": "-----BEGIN KEY-----\\n{TOKEN}\\n-----END KEY-----\\n"}}'),
        ("prod.tfvars", f'region = "eu-west-1"\napi_token = "{TOKEN}"\n'),
    ],
)
def test_the_other_usual_files_of_secrets(name, saved):
    put({name: saved})
    assert redactor()(saved) == saved.replace(TOKEN, MARKER)


def test_a_changed_file_is_read_again_and_an_unchanged_one_is_not():
    put({"app/.env": "A=1", "web/.env": "B=1"})
    time.sleep(0.05)
    files = SecretFiles(".")
    assert (sorted(files.changed()), files.changed()) == (["./app/.env", "./web/.env"], [])
    put({"app/.env": "A=2", "web/api/.env": ""})
    assert files.changed() == ["./app/.env", "./web/api/.env"]


def test_a_worktree_keeps_the_main_checkouts_secrets(repo, tmp_path):
    put({".env": f"API_KEY={TOKEN}"})
    sh(f"git commit -q --allow-empty -m start && git worktree add -q {tmp_path}/linked")
    os.chdir(tmp_path / "linked")
    assert redactor()(TOKEN) == MARKER


def test_a_tracked_file_and_a_sample_hold_no_secret(repo):
    put({".env.test": f"API_KEY={TOKEN}", ".env.example": f"API_KEY={STRIPE}"})
    sh("git add .env.test")
    assert redactor()(f"{TOKEN} {STRIPE}") == f"{TOKEN} {STRIPE}"


@given(
    st.lists(st.sampled_from([*"\"\\: =@/\n'", "PIN_SECRET", "4711", "://", "a", 'Qu"ote\\d-9', "Zz9Zz9Zz9"])).map(
        "".join
    )
)
def test_a_stored_message_stays_json(text):
    redact = Secrets(NoKeys(), {"PIN_SECRET": "4711", "A_TOKEN": 'Qu"ote\\d-9'}).redact
    stored = json.loads(redact(json.dumps({"text": text, "PIN_SECRET": 4711})))
    assert 'Qu"ote\\d-9' not in stored["text"]
