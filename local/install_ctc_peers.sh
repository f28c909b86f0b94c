#!/usr/bin/env bash
# Installs flashlight and pyctcdecode into an environment of their own, for benchmarks/ctc.py, which
# runs this. KenLM's module is compiled, with the tools that install_oracles.sh installs.
# Usage: install_ctc_peers.sh PYTHON FOLDER
set -euo pipefail

python=$1 folder=$2
pins=$(dirname "$0")/requirements-ctc-peers.txt
if ! cmp -s "$pins" "$folder/.installed"; then
  "$python" -m venv --clear "$folder"
  "$folder/bin/python" -m pip install --quiet --requirement "$pins"
  cp "$pins" "$folder/.installed"
fi
