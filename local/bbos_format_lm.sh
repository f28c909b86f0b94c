#!/usr/bin/env bash
# Copies a lang folder and compiles a model into its G.fst, for utils/mkgraph.sh or rescoring.
#
# Usage: local/bbos_format_lm.sh [options] <lang-dir> <model|ARPA> <out-lang-dir>
#  e.g.: local/bbos_format_lm.sh data/lang data/local/lm_best/lm.bbos data/lang_test_best
#
#   --cmd run.pl      how to run the job
#   --max-ngrams N    keep the grammar to this size
set -euo pipefail
# shellcheck source=local/bbos_common.sh
. "$(dirname "$0")/bbos_common.sh"

max_ngrams=''
options="max_ngrams"
parse_arguments 3 "$@"
lang=${arguments[0]} model=${arguments[1]} out=${arguments[2]}
require_plain "$max_ngrams"
require_files "$lang/words.txt" "$model"
[[ $(realpath -m "$out")/ != "$(realpath "$lang")"/* ]] ||
  die "$out is or lies in $lang. Name a new folder, such as ${lang%/}_test."
[[ ! -d $out || -f $out/words.txt || -f $out/log/compile.log || -z $(ls "$out") ]] ||
  die "$out holds other files, and is no lang folder. Name a new folder."
[ ! "$model" -ef "$out/G.fst" ] || die "$model would be overwritten. Name a new folder."
make_scratch_in "$out"

submit "$out/log/compile.log" bbos-asr compile "$model" --words "$lang/words.txt" \
  ${max_ngrams:+--max-ngrams "$max_ngrams"} -o "$scratch/G.fst"

# Another model's grammars, and the graphs that mkgraph.sh keeps in tmp/, must not be inherited.
rm -rf "$out/G.fst" "$out/G.carpa" "$out/tmp"
find -H "$lang" -mindepth 1 -maxdepth 1 ! -name 'G.*' ! -name tmp ! -name log \
  -exec cp -RL --remove-destination -t "$out" {} +
mv "$scratch/G.fst" "$out/G.fst"
echo "$0: wrote $out" >&2
