#!/bin/sh
# A CI job that changes no file of the project. It leaves a patch and a report in the folder that it is given,
# and fails unless the patch is verified.
set -eu
out=${1:?Give a folder for the results, outside the project}
mkdir -p "$out"
tierdown run "Fix shout in textkit.py." --verify "python3 check.py shout" --protect check.py \
    --hold --max-cost 1 --tag job=ci --json > "$out/run.json" || true
field() { python3 -c "import json, sys; print(json.load(sys.stdin)['$1'])" < "$out/run.json"; }
tierdown diff "$(field id)" > "$out/fix.patch"
tierdown report --html "$out/report.html"
test "$(field verified)" = True
