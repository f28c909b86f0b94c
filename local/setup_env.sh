#!/usr/bin/env bash
# Builds the recipe's environment in .venv, or adds parts to it, and compiles the kernels.
# It does nothing if those parts were installed already, for these pins.
#
# Usage: local/setup_env.sh [PART]...
# A PART is `core`, `k2` or an extra in pyproject.toml. The default is what the demo needs.
set -euo pipefail

cd -- "$(dirname -- "$0")/.."
python=.venv/bin/python
stamp=.venv/.bbos-asr-setup
known_parts=(core annotate ontology audio neural demo cluster test k2)
(($#)) || set -- annotate ontology audio neural demo

say() { echo "$*" >&2; }
die() { say "Error: $*" && exit 1; }
listed() { [[ " ${*:2} " == *" $1 "* ]]; }

version_of() {
  "$python" -c 'import importlib.metadata as m, sys
print(*[found.version for found in m.distributions(name=sys.argv[1])][:1])' "$1"
}

# release_of PYTHON prints 3.12, say. It fails if that is no Python, or one that is too old.
release_of() {
  "$1" -c 'import sys; assert sys.version_info >= (3, 11)
print(*sys.version_info[:2], sep=".")' 2>/dev/null
}

# 3.11 comes first, since the pinned k2 is built for it.
find_python() {
  local candidate
  for candidate in python3.11 python3.13 python3.12 python3 python; do
    release_of "$candidate" >/dev/null && echo "$candidate" && return
  done
  die "this needs Python 3.11 or later. Install it, or name it: PYTHON=/path/to/python ./run.sh"
}

ensure_venv() {
  local base wanted on_debian="On Debian, run: apt install python3-venv"
  if [[ ${PYTHON:-} ]]; then
    wanted=$(release_of "$PYTHON") || die "PYTHON is $PYTHON, which is not Python 3.11 or later."
  fi
  if ! release_of "$python" >/dev/null; then
    base=${PYTHON:-$(find_python)}
    rm -f "$stamp"
    "$base" -m venv .venv || die "cannot make .venv. $on_debian"
  fi
  [[ -x .venv/bin/pip ]] || "$python" -m ensurepip --default-pip >&2 ||
    die ".venv has no pip. $on_debian"
  release=$(release_of "$python")
  [[ ${wanted:-$release} == "$release" ]] ||
    die ".venv has Python $release, and PYTHON is $wanted. Delete .venv to change over."
}

k2_is_pinned() { [[ "$(uname -sm) $release" == "Linux x86_64 3.11" ]]; }
has_pins() { [[ $(uname -s) == Linux ]] && listed "$release" 3.11 3.12 3.13; }
needs_torch() { [[ " ${parts[*]} " =~ \ (audio|neural|k2)\  ]]; }

# Whether the user has put a torch or a k2 of their own into .venv.
has_own_torch() {
  local torch
  torch=$(version_of torch)
  [[ $torch$(version_of k2) ]] && ! grep -qxF "torch==$torch" "$torch_pins"
}

# install PIP_OPTION...: this package, with the extras among the parts.
install() {
  local part extras=
  for part in "${parts[@]}"; do
    listed "$part" core k2 || extras+=,$part
  done
  say "Installing into .venv, with Python $release: ${parts[*]}."
  if needs_torch && [[ -z $(version_of torch) ]]; then
    say "That brings torch, which on Linux is about 3 GB to download and 5 GB on disk."
  fi
  "$python" -m pip install "$@" --editable ".${extras:+[${extras#,}]}" >&2
}

install_pinned_k2() {
  # k2's wheels are mis-tagged: only its hash picks the right one, and newer pips refuse them all.
  "$python" -m pip install "${pins[@]}" pip==23.2.1 torch graphviz >&2
  "$python" -m pip install --no-deps --require-hashes --requirement local/requirements-k2.txt >&2
  .venv/bin/bbos-asr doctor k2 >&2
}

for part in "$@"; do
  listed "$part" "${known_parts[@]}" || die "there is no part $part. Choose from: ${known_parts[*]}."
done
mkdir -p .venv
exec 9>>.venv/.bbos-asr-lock
flock 9
ensure_venv

# The stamp has two lines: a checksum of what decides the installation, and the parts that it has.
checksum=$({ pwd && cat local/setup_env.sh local/requirements*.txt pyproject.toml; } | cksum)
earlier=()
[[ -f $stamp ]] && read -ra earlier <<<"$(sed -n 2p "$stamp")"
parts=()
for part in "${known_parts[@]}"; do
  listed "$part" core "$@" "${earlier[@]}" && parts+=("$part")
done
printf -v record '%s\n%s' "$checksum" "${parts[*]}"
[[ -x .venv/bin/bbos-asr && -f $stamp && $(<"$stamp") == "$record" ]] && exit

torch_pins=local/requirements-torch2.txt
k2_is_pinned && torch_pins=local/requirements-torch1.txt
pins=(--constraint local/requirements.txt --constraint "$torch_pins")
if listed k2 "$@" && ! k2_is_pinned && [[ -z $(version_of k2) ]]; then
  die "the pinned k2 needs Python 3.11 on x86-64 Linux. The native engine gives the same results." \
    "To add a k2 of your own, see docs/install.md."
fi

if has_own_torch; then
  say "The torch and k2 that you put into .venv are kept."
  "$python" -m pip list --format freeze | grep -iE '^(torch|k2|numpy)==' >.venv/own-pins.txt
  install --constraint .venv/own-pins.txt
elif has_pins; then
  install "${pins[@]}"
  if needs_torch && k2_is_pinned && [[ -z $(version_of k2) ]]; then install_pinned_k2; fi
else
  say "Libraries are pinned for Linux with Python 3.11 to 3.13. Here, pip chooses their versions."
  install
fi
if needs_torch && [[ -z $(version_of k2) ]]; then
  say "No pinned k2 fits this Python, torch and machine, so rescoring will use the native engine," \
    "which gives the same results."
fi

say "Compiling the kernels of the first commands. This takes about a minute, once."
"$python" -m compileall -q bbos_asr
PATH=$PWD/.venv/bin:$PATH local/try_commands.sh
echo "$record" >"$stamp"
