#!/usr/bin/env bash
# Sets up .venv when needed, then runs the recipe. `./run.sh --help` lists the options.
set -euo pipefail

root=$(cd -- "$(dirname -- "$0")" && pwd)
# shellcheck source=local/gnu_tools.sh
source "$root/local/gnu_tools.sh"
export BBOS_ASR_ROOT=$root PATH=$root/.venv/bin:$PATH
exec "$root/recipes/wsj/run.sh" "$@"
