#!/usr/bin/env bash
# Trains a language model on the words of a lang folder, as <lm-dir>/lm.bbos.
#
# Usage: local/bbos_train_lm.sh [options] <text|data-dir> <lang-dir> <lm-dir>
#  e.g.: local/bbos_train_lm.sh --model best --dev data/test_dev93 \
#          data/train_si284 data/lang data/local/lm_best
#
#   --cmd run.pl     how to run the job
#   --model kn       wb, kn, bbos, bbos-plus, superarv or best
#   --dev TEXT       text or data folder to tune on; by default, some of the text itself
#   --order N        by default, the model's own
#   --vocab FILE     by default, <lang-dir>/words.txt less the silence word
set -euo pipefail
# shellcheck source=local/bbos_common.sh
. "$(dirname "$0")/bbos_common.sh"

model=kn dev='' order='' vocab=''
options="model dev order vocab"
parse_arguments 3 "$@"
text=${arguments[0]} lang=${arguments[1]} dir=${arguments[2]}
require_plain "$model" "$dev" "$order" "$vocab"
require_files "$lang/words.txt"
make_scratch_in "$dir"

# Prints the name of a file with the sentences of $1, less a data folder's utterance ids.
sentences() {
  local source=$1 copy=$scratch/$2
  if [ -d "$source" ]; then
    source=$source/text
  elif [[ $(basename "$source") != text || ! -f $(dirname "$source")/utt2spk ]]; then
    copy=$source
  fi
  require_files "$source"
  [ "$copy" = "$source" ] || awk '{ $1 = ""; print }' "$source" >"$copy"
  echo "$copy"
}

text=$(sentences "$text" train.txt)
[ -z "$dev" ] || dev=$(sentences "$dev" dev.txt)
if [ -z "$vocab" ]; then
  vocab=$scratch/vocab.txt
  awk 'toupper($1) !~ /^(!SIL|<SIL>)$/ { print $1 }' "$lang/words.txt" >"$vocab"
fi

submit "$dir/log/train.log" bbos-asr train "$model" "$text" --vocab "$vocab" \
  ${dev:+--dev "$dev"} ${order:+--order "$order"} -o "$dir/lm.bbos"
echo "$0: wrote $dir/lm.bbos" >&2
