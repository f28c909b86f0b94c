#!/usr/bin/env bash
# Installs the core with the lowest version of each library that pyproject.toml allows, and runs
# each kind of command once. Usage: local/check_lowest_versions.sh [PYTHON]
set -euo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${1:-$root/.venv/bin/python}" -m venv "$work/venv"
PATH=$work/venv/bin:$PATH
unset PYTHONPATH
cd "$work"
python - "$root/pyproject.toml" >lowest.txt <<'END'
import sys
import tomllib

with open(sys.argv[1], "rb") as file:
    for requirement in tomllib.load(file)["project"]["dependencies"]:
        name, _, lowest = requirement.partition(">=")
        assert lowest, f"declare the lowest version of {name}"
        print(f"{name}=={lowest}")
END
python -m pip install --quiet --no-compile --requirement lowest.txt "$root"

# expect TEXT COMMAND...: the command succeeds, and prints that text.
expect() {
  local printed
  printed=$("${@:2}")
  [[ $printed == *"$1"* ]] || {
    echo "$0: expected '$1' from '${*:2}', which printed: $printed" >&2
    exit 1
  }
}

for number in {1..60}; do
  echo "The train leaves at $number. It costs \$$((number % 7 + 2)), Dr. Lee said."
done >prose.txt
printf '%s\n' 'THE TRAIN LEAVES AT TEN' 'IT COSTS NINE DOLLARS' >dev.txt
printf '%s\t%s\t%s\n' utterance acoustic_score text \
  u1 -1.0 'THE LEAVES TRAIN AT TEN' u1 -1.1 'THE TRAIN LEAVES AT TEN' >lists.tsv
echo 'u1 THE TRAIN LEAVES AT TEN' >ref.txt
echo 'u1 The train leaves at 10.' >formatted.txt

for suffix in gz bz2 xz zst; do
  bbos-asr -q normalize prose.txt -o "train.$suffix"
  bbos-asr -q train kn "train.$suffix" -o "lm.arpa.$suffix"
  expect '"oovs": 0' bbos-asr ppl "lm.arpa.$suffix" dev.txt --json
done
bbos-asr -q train kn train.zst --dev dev.txt -o tuned.lm
bbos-asr -q mix tuned.lm lm.arpa.zst --weights 1,1 -o mixed.lm
bbos-asr -q compile mixed.lm -o G.fst
bbos-asr -q rescore lists.tsv --lm G.fst --nj 2 -o rescored
expect 'u1 THE TRAIN LEAVES AT TEN' cat rescored/hyp.txt
expect ' 0.00' bbos-asr score ref.txt rescored/hyp.txt -o report.html
expect ' 0.00' bbos-asr score ref.txt formatted.txt
echo "The core works with: $(xargs <lowest.txt)"
