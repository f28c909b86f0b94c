#!/usr/bin/env bash
# Builds the recipe's environment in .venv, with pinned libraries, torch and k2.
# It does nothing if that was done already for these pins.
set -euo pipefail

cd -- "$(dirname -- "$0")/.."
extras=annotate,ontology,audio,neural,demo,cluster,test
python=.venv/bin/python
stamp=.venv/.bbos-asr-setup
wanted=$({ pwd && cat local/setup_env.sh local/requirements*.txt pyproject.toml; } | cksum)

die() {
  echo "Error: $*" >&2
  exit 1
}

version_of() {
  "$python" -c 'import importlib.metadata as m, sys
print(*[found.version for found in m.distributions(name=sys.argv[1])][:1])' "$1"
}

is_usable() {
  "$1" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))' 2>/dev/null
}

create_venv() {
  local candidate
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    die "the pinned k2 needs Linux on x86-64. See 'Into your own environment' in docs/install.md."
  for candidate in ${PYTHON:+"$PYTHON"} python3.11 python3 python; do
    if is_usable "$candidate"; then
      "$candidate" -m venv .venv || die "cannot make .venv. On Debian, run: apt install python3-venv"
      return
    fi
  done
  die "the pinned k2 needs Python 3.11. Install it, or name it: PYTHON=/path/to/python3.11 ./run.sh"
}

mkdir -p .venv
exec 9>>.venv/.bbos-asr-lock
flock 9
[[ -x .venv/bin/bbos-asr && -f $stamp && $(<"$stamp") == "$wanted" ]] && exit
"$python" -m pip --version &>/dev/null || create_venv

torch=$(version_of torch)
if [[ -z $torch$(version_of k2) ]] || grep -qxF "torch==$torch" local/requirements.txt; then
  echo "Installing into .venv from PyPI: about 3 GB to download, mostly torch, and 5 GB on disk." >&2
  "$python" -m pip install --constraint local/requirements.txt --editable ".[$extras]" graphviz
  if [[ -z $(version_of k2) ]]; then
    # k2's wheels are mis-tagged: only its hash picks the right one, and newer pips refuse them all.
    "$python" -m pip install pip==23.2.1
    "$python" -m pip install --no-deps --require-hashes --requirement local/requirements-k2.txt
  fi
  .venv/bin/bbos-asr doctor k2 >&2
else
  echo "Installing into .venv from PyPI, around the torch and k2 that you put there." >&2
  "$python" -m pip list --format freeze | grep -iE '^(torch|k2|numpy)==' >.venv/own-pins.txt
  "$python" -m pip install --constraint .venv/own-pins.txt --editable ".[$extras]"
fi
echo "$wanted" >"$stamp"
