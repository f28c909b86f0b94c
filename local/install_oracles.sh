#!/usr/bin/env bash
# Installs the independent programs that the tests and benchmarks compare with, where
# tests/oracles.py looks for them. What is already there is left alone.
#
# Outside CI, whatever cannot be installed gets a note, and the tests that need it skip.
set -euo pipefail
cd "$(dirname "$0")/.."

oracles=${BBOS_ASR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bbos-asr}/oracles
debian_packages=(
  chromium irstlm sctk shellcheck
  # KenLM is built with these.
  cmake g++ make libboost-program-options-dev libboost-system-dev libboost-test-dev
  libboost-thread-dev libbz2-dev liblzma-dev zlib1g-dev
)

lacking() {
  echo "$0: $*" >&2
  [ -z "${CI:-}" ] || exit 1
  echo "$0: going on; the tests that need this will skip." >&2
}

install_debian_packages() {
  local package missing=()
  for package in "${debian_packages[@]}"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  local install=(apt-get install -y -qq --no-install-recommends "${missing[@]}")
  if [ "$(id -u)" != 0 ] || ! apt-get update -qq ||
    ! DEBIAN_FRONTEND=noninteractive "${install[@]}"; then
    lacking "could not install Debian's packages. As root, run: ${install[*]}"
  fi
}

# Each folder gets its mark last, so an interrupted installation is done again.
install_from_conda_forge() {
  local folder=$oracles/$1 package=$2 client
  [ ! -e "$folder/.installed" ] || return 0
  rm -rf "$folder"
  if ! client=$(command -v micromamba || command -v mamba || command -v conda); then
    lacking "$package comes from conda-forge. Install micromamba, and run this again."
  elif "$client" create -y -q -p "$folder" --override-channels -c conda-forge "$package"; then
    touch "$folder/.installed"
  else
    lacking "could not install $package from conda-forge."
  fi
}

# KenLM's wheel has no programs, but its source archive builds them.
install_kenlm() {
  local folder=$oracles/kenlm
  [ ! -e "$folder/.installed" ] || return 0
  mkdir -p "$folder"
  if {
    .venv/bin/python -m pip download --no-deps --no-binary kenlm -d "$folder" kenlm==0.3.0 &&
      tar -xf "$folder/kenlm-0.3.0.tar.gz" -C "$folder" --strip-components=1 &&
      cmake -S "$folder" -B "$folder/build" -DCMAKE_BUILD_TYPE=Release &&
      make -C "$folder/build" -j "$(nproc)" lmplz query build_binary
  } >"$folder/install.log" 2>&1; then
    touch "$folder/.installed"
  else
    tail "$folder/install.log" >&2
    lacking "could not build KenLM. See $folder/install.log."
  fi
}

install_debian_packages
install_from_conda_forge kaldi 'kaldi=5.5.1172=cpu*'
install_from_conda_forge opengrm 'ngram=1.3.17'
install_kenlm
