#!/usr/bin/env bash
# Sets up what the checks need, then runs them all. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
source local/gnu_tools.sh

cat >&2 <<END
$0 first downloads whatever is missing of the following:
  - the demo's environment and data, with the test tools and the benchmark's peers
  - Kaldi and OpenGrm from conda-forge, and KenLM's source from PyPI (about 350 MB installed)
  - if run as root, Debian's sctk, irstlm, chromium, shellcheck and KenLM's build tools
END
local/setup_env.sh annotate ontology audio neural demo cluster test
./run.sh --setup-only
local/install_oracles.sh
PATH=$PWD/.venv/bin:$PATH
bbos-asr download

check_shell_scripts() {
  if [ -z "${CI:-}" ] && ! command -v shellcheck >/dev/null; then
    echo "shellcheck is not installed, so the shell scripts are not checked." >&2
    return
  fi
  find . \( -name '.?*' -o -name data -o -name exp \) -prune -o -name '*.sh' \
    -exec shellcheck -x .ci/run .ci/python313 {} +
}

# Every check runs, so that one run shows all that is wrong.
failed=()
check() {
  echo "== $*"
  "$@" || failed+=("$1")
}
check ruff check .
check ruff format --check .
check mypy
check check_shell_scripts
check pytest -n 2 --dist loadfile -ra "$@"

if [ ${#failed[@]} -gt 0 ]; then
  echo "$0: failed: ${failed[*]}" >&2
  exit 1
fi
