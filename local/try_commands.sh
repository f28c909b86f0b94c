#!/usr/bin/env bash
# Runs each core command once on tiny inputs, with the bbos-asr and python that are on PATH, and
# checks its result. That also compiles their kernels, so that later runs start at once.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# expect TEXT COMMAND...: the command succeeds, and prints that text.
expect() {
  local printed
  printed=$("${@:2}")
  [[ $printed == *"$1"* ]] || {
    echo "$0: expected '$1' from '${*:2}', which printed: $printed" >&2
    exit 1
  }
}

# Inputs this small draw warnings, which matter only if the command fails.
quietly() {
  bbos-asr "$@" &>log || { cat log >&2 && exit 1; }
}

said='THE TRAIN LEAVES AT TEN'
for number in {1..60}; do
  echo "The train leaves at $number. It costs \$$((number % 7 + 2)), Dr. Lee said."
done >prose.txt
printf '%s\n' 'THE TRAIN LEAVES AT NINE DOLLARS' 'IT COSTS TEN' >dev.txt
echo "u1 $said" >ref.txt
echo 'u1 The train leaves at 10.' >formatted.txt

for suffix in gz bz2 xz zst; do
  quietly normalize prose.txt -o "train.$suffix"
  quietly train kn "train.$suffix" -o "lm.arpa.$suffix"
  expect '"oovs": 0' bbos-asr -q ppl "lm.arpa.$suffix" dev.txt --json
done
quietly train kn train.zst --dev dev.txt -o tuned.lm
quietly mix tuned.lm lm.arpa.zst --weights 1,1 -o mixed.lm
quietly compile mixed.lm -o G.fst

printf '%s\t%s\t%s\n' utterance acoustic_score text \
  u1 -1.0 'THE LEAVES TRAIN AT TEN' u1 -1.1 "$said" >lists.tsv
quietly rescore lists.tsv --lm G.fst --tune lists.tsv --tune-ref ref.txt -o lists
expect "u1 $said" cat lists/hyp.txt

# A CTC model that is sure of every letter but one, so that only the LM finds the last word.
python - <<'END'
import string

import numpy as np

tokens = ["<blk>", "|", *string.ascii_uppercase]
columns = [tokens.index(letter) for letter in "THE|TRAIN|LEAVES|AT|TIN"]
probs = np.full((len(columns), len(tokens)), 1e-6, np.float32)
probs[range(len(columns)), columns] = 1
probs[-2, [tokens.index("I"), tokens.index("E")]] = 0.6, 0.4
np.savez("posteriors.npz", u1=np.log(probs))
with open("tokens.txt", "w") as file:
    print(*tokens, sep="\n", file=file)
END
quietly decode posteriors.npz --tokens tokens.txt --lm tuned.lm \
  --tune posteriors.npz --tune-ref ref.txt -o decoded
expect "u1 $said" cat decoded/hyp.txt

# Kaldi lattices whose graph costs hold a first pass's LM, in which every word costs ln 10.
printf '%s\n' "\\data\\" 'ngram 1=8' '\1-grams:' '-99 <s>' '-1 '{'</s>',THE,TRAIN,LEAVES,AT,TEN,IT} \
  "\\end\\" >old.arpa
printf '%s\n' u1 {'0 1 THE','1 2 TRAIN','2 3 LEAVES','3 4 AT','4 5 IT'}' 2.3026,1,1' \
  '4 5 TEN 2.3026,2,1' '5 2.3026,0,' '' >lattices.txt
quietly rescore lattices.txt --old-lm old.arpa --lm tuned.lm \
  --tune lattices.txt --tune-ref ref.txt -o lattices
expect "u1 $said" cat lattices/hyp.txt

quietly score ref.txt lists/hyp.txt decoded/hyp.txt -o report.html
expect ' 0.00' bbos-asr -q score ref.txt formatted.txt
