#!/bin/sh
# Ten fixes side by side. Each is checked and reviewed, and only then merged.
set -eu
tierdown batch fixes.jsonl --isolate --review --protect check.py --concurrency 10 --budget-cost 2
python3 check.py
