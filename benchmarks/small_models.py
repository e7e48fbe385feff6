"""The whole loop on real models: measure on 20 tasks, save, plan, and score on 20 others.

usage: .venv/bin/python -m benchmarks.small_models FOLDER

FOLDER holds smollm2-135m.gguf, smollm2-360m.gguf and smollm2-1.7b.gguf, which scripts/smollm_to_gguf.py writes.
llama.cpp comes from scripts/install-llama.sh. A model's price is its size: a dollar a million tokens for each billion
parameters.
"""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import tierdown
from tests.support import TIERDOWN, TOOLS, eventually

SIZES = {"smollm2-1.7b": 1.7, "smollm2-360m": 0.36, "smollm2-135m": 0.135}
RATES = ("input", "output", "cacheRead", "cacheWrite")
PARENT = "llama/smollm2-1.7b"
PROFILE = """
concurrency = 1
idle_timeout = 900
[families.smollm]
naming = "listed"
rungs = [
  { size = "large", models = { "2" = ["smollm2-1.7b"] } },
  { size = "medium", models = { "2" = ["smollm2-360m"] } },
  { size = "small", models = { "2" = ["smollm2-135m"] } },
]
"""
# Each question's form, and its subjects with the word that a right answer holds.
QUESTIONS = {
    "What is the capital of {}?": "Japan=Tokyo Italy=Rome Canada=Ottawa Egypt=Cairo Peru=Lima Kenya=Nairobi "
    "Australia=Canberra Norway=Oslo",
    "What is {}?": "7+5=12 9-4=5 6*7=42 13+29=42 56/7=8 12*12=144 50-17=33 8*9=72",
    "What is the plural of {}?": "mouse=mice child=children tooth=teeth foot=feet goose=geese knife=knives "
    "woman=women cactus=cacti",
    "Which programming language has files that end in .{}?": "py=Python rs=Rust rb=Ruby js=JavaScript kt=Kotlin "
    "hs=Haskell ts=TypeScript jl=Julia",
    "Which chemical element has the symbol {}?": "Fe=iron Au=gold Na=sodium O=oxygen K=potassium Pb=lead Ag=silver "
    "He=helium",
}
ARMS = {
    "the parent alone": ({"model": PARENT}, False),
    "ladder, no check": ({"strategy": "ladder"}, False),
    "ladder, checked": ({"strategy": "ladder"}, True),
    "measured, no check": ({"strategy": "measured"}, False),
    "measured, checked": ({"strategy": "measured"}, True),
}


def halves():
    """The tasks to measure on and those to score on. Each has half of every kind of question."""
    seen, unseen = [], []
    for form, subjects in QUESTIONS.items():
        pairs = [pair.split("=") for pair in random.Random(0).sample(subjects.split(), 8)]
        tasks = [(form.format(subject), answer) for subject, answer in pairs]
        seen += tasks[:4]
        unseen += tasks[4:]
    return seen, unseen


@contextmanager
def router(models, scratch, stop):
    log = scratch / "llama.log"
    command = [TOOLS / "llama/env/bin/llama-server", "--models-dir", models, "--offline", "--host", "127.0.0.1"]
    command += ["--port", "0", "--ctx-size", "2048", "--parallel", "1", "--temp", "0"]
    command += ["--threads", "1", "--reverse-prompt", stop]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env={"HOME": str(scratch)}) as process,
    ):

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"listening on (http://127\.0\.0\.1:\d+)\n", log.read_text())

        try:
            yield eventually(address)[1]
        finally:
            process.terminate()


def set_up(home, url, prompt, most_tokens):
    models = [
        {"id": name, "contextWindow": 8192, "maxTokens": most_tokens, "cost": dict.fromkeys(RATES, size)}
        for name, size in SIZES.items()
    ]
    provider = {"api": "openai-completions", "baseUrl": f"{url}/v1", "apiKey": "none", "models": models}
    (home / "agents").mkdir(parents=True)
    (home / "models.json").write_text(json.dumps({"providers": {"llama": provider}}))
    (home / "config.toml").write_text(PROFILE)
    (home / "agents/small.md").write_text(f"---\ndescription: Answers with no tool.\ntools: []\n---\n{prompt}\n")


@contextmanager
def served(models, prompt, *, most_tokens, stop):
    """The three models on llama.cpp's router, with a home and a workspace. `stop` ends an answer: 1.7B is slow."""
    with tempfile.TemporaryDirectory() as folder, router(os.path.abspath(models), Path(folder), stop) as url:
        home, workspace = Path(folder, "home"), Path(folder, "work")
        set_up(home, url, prompt, most_tokens)
        workspace.mkdir()
        os.chdir(workspace)
        os.environ["TIERDOWN_HOME"] = str(home)
        yield


def measure(tasks):
    lines = ({"task": task, "verify": f'grep -qiw {answer} "$TIERDOWN_ANSWER_FILE"'} for task, answer in tasks)
    Path("tasks.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    flags = ["--agent", "small", "--parent", PARENT, "--options", "auto", "--save", "quiz"]
    subprocess.run([*TIERDOWN, "eval", "tasks.jsonl", *flags], check=True)


async def score(tasks):
    print("| Policy | Plan | Passed | Cost per passed task, over the parent's |\n|---|---|---|---|")
    parents = None
    async with tierdown.Runtime(PARENT) as runtime:
        for name, (options, checked) in ARMS.items():
            passed, cost = 0, 0.0
            for task, answer in tasks:
                is_right = re.compile(rf"\b{answer}\b", re.IGNORECASE).search
                run = await runtime.run(task, agent="small", verify=is_right if checked else None, **options)
                passed += run.status == "completed" and bool(is_right(run.text))
                cost += run.cost
                print(name, [each.failure for each in run.attempts], run.error_code, repr(run.text), file=sys.stderr)
            plan = ", ".join(step.model.rpartition("-")[2] for step in run.attempts[0].decision.plan)
            per_pass = cost / passed if passed else float("inf")
            parents = parents or per_pass
            print(f"| {name} | {plan} | {passed} of {len(tasks)} | {per_pass / parents:.2f} |", flush=True)


def main(models):
    seen, unseen = halves()
    with served(models, "Answer in a few words.", most_tokens=48, stop=". "):
        measure(seen)
        asyncio.run(score(unseen))


if __name__ == "__main__":
    main(*sys.argv[1:])
