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

"$root/local/try_commands.sh"
echo "The core works with: $(xargs <lowest.txt)"
