#!/usr/bin/env bash
# Compares language models in perplexity and word error rate: on WSJ, on your own corpus, or on a
# demo. conf/defaults.conf lists the settings. Each `step` is one command that you can also run by
# hand from the work folder; it is skipped while its inputs and its output are as it left them.
# shellcheck source-path=SCRIPTDIR disable=SC2154,SC2086  # settings come from conf/, and lists split
set -euo pipefail

recipe=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
bbos_asr=(bbos-asr)
# shellcheck source=/dev/null
[[ -f $recipe/path.sh ]] && source "$recipe/path.sh"
source "$recipe/options.sh"
source "$recipe/steps.sh"
read_options "$@"
set -o noglob

bbos-asr() { command "${bbos_asr[@]}" "$@"; }
listed() { [[ " $2 " == *" $1 "* ]]; }
# These are n-grams or mixtures of them, so their grammar is what is rescored with.
grammar_only() { listed "$1" "wb kn bbos bbos-shuffled"; }
has_grammar() { grammar_only "$1" || listed "$1" "$compiled_models $first_pass_grammar"; }

# ---- Set-up: everything that is downloaded is downloaded here.
[[ ${BBOS_ASR_ROOT:-} ]] && "$BBOS_ASR_ROOT/local/setup_env.sh"
version=$(bbos-asr --version) || die "bbos-asr is not installed. In a clone, run ./run.sh."
# In a clone the code changes between versions too.
[[ ${BBOS_ASR_ROOT:-} ]] && version+=$(cd "$BBOS_ASR_ROOT" && fingerprint bbos_asr)
needs=
annotates=false
[[ $models =~ bbos|superarv|best || $sweep == true ]] && annotates=true
[[ $annotates == true && -z $train_conllu ]] && needs+=" parser"
[[ $models =~ bbos|best || $sweep == true ]] && needs+=" wordnet"
[[ $corpus == demo ]] && needs+=" reuters voices"
[[ $needs ]] && bbos-asr download $needs
$setup_only && exit
if [[ -z $engine ]]; then
  bbos-asr doctor k2 &>/dev/null && engine=k2 || engine=native
  log "Rescoring will use the $engine engine"
elif [[ $engine == k2 ]]; then
  bbos-asr doctor k2 >&2
fi

enter_work_dir "${work_dir:-${BBOS_ASR_ROOT:-$recipe}}"
[[ $nj ]] && export BBOS_ASR_NJ=$nj
jobs=(${scheduler:+--scheduler "$scheduler"})
data=data/$corpus
dev=$data/dev test=$data/test
if [[ $corpus == wsj ]]; then
  dev=$data/$wsj_dev test=$data/$wsj_test test_text=$data/lm/$wsj_test.txt
  dev_ref=data/wsj_refs/dev test_ref=data/wsj_refs/test
fi
own_vocab=$vocab own_conllu=$train_conllu own_lattices=$dev_lattices
own_text=$train_text own_dev_text=$dev_text own_test_text=$test_text
[[ $corpus == own ]] && train_text= # stage 1 makes it from yours
: "${train_text:=$data/lm/train.txt}" "${vocab:=$data/lm/vocab.txt}"
: "${dev_text:=$data/lm/dev.txt}" "${test_text:=$data/lm/test.txt}"
: "${train_conllu:=exp/annotate/train.conllu}" "${dev_ref:=$dev/text}" "${test_ref:=$test/text}"
: "${dev_lattices:=exp/first_pass/decode_dev}" "${test_lattices:=exp/first_pass/decode_test}"
[[ $own_lattices ]] && first_pass_grammar=
listed "$first_pass_grammar" "$models" || first_pass_grammar=

import_speech() {
  if [[ -f $1/wav.scp ]]; then
    step bbos-asr prepare kaldi "$1" -o "$2"
  else
    step bbos-asr prepare lhotse "$1" -o "$2"
  fi
}

if in_stage 1 "data"; then
  case $corpus in
    demo)
      step bbos-asr prepare demo ${demo_stories:+--stories "$demo_stories"} \
        --spoken-words "$demo_spoken_words" --vocab-size "$vocab_size" -o $data
      ;;
    wsj)
      $wsj_check_counts && counts=--check-counts || counts=--no-check-counts
      step bbos-asr prepare wsj ${wsj0:+--wsj0 "$wsj0"} ${wsj1:+--wsj1 "$wsj1"} $counts \
        --sets "$wsj_dev,$wsj_test" --text "$wsj_text" --word-list "$wsj_word_list" -o $data
      # Noise is not scored, so it must not steer the tuning or the oracle either.
      step save sed 's, <NOISE>,,g' "$dev/text" -o "$dev_ref"
      step save sed 's, <NOISE>,,g' "$test/text" -o "$test_ref"
      ;;
    own)
      [[ $dev_ref == "$dev/text" || -z $own_lattices ]] && import_speech "$dev_data" "$dev"
      [[ $test_ref == "$test/text" || -z $own_lattices ]] && import_speech "$test_data" "$test"
      [[ $own_dev_text ]] || step bbos-asr prepare text "$dev_ref" -o "$dev_text"
      [[ $own_test_text ]] || step bbos-asr prepare text "$test_ref" -o "$test_text"
      step bbos-asr prepare train-text "$own_text" --dev "$dev_text" \
        ${own_vocab:+--vocab "$vocab"} -o "$train_text"
      [[ $own_vocab ]] || step bbos-asr prepare vocab "$train_text" --size "$vocab_size" -o "$vocab"
      ;;
  esac
fi

if $annotates && [[ -z $own_conllu ]] && in_stage 2 "annotation"; then
  step bbos-asr annotate "$train_text" "${jobs[@]}" -o "$train_conllu"
fi

annotated=("$train_conllu" --dev "$dev_text" --vocab "$vocab" "${jobs[@]}")
if in_stage 3 "language models"; then
  for model in $models; do
    kind=${model%-shuffled}
    options=${kind//-/_}_options
    case $model in
      wb | kn) arguments=("$train_text" --vocab "$vocab" "${jobs[@]}") ;;
      *-shuffled) arguments=("${annotated[@]}" --shuffle-ontology 1) ;;
      *) arguments=("${annotated[@]}") ;;
    esac
    step bbos-asr train $kind "${arguments[@]}" ${!options} -o exp/$model/model.lm
    grammar_only $model ||
      step save bbos-asr ppl exp/$model/model.lm "$test_text" --json -o exp/$model/full.ppl.json
  done
fi

if in_stage 4 "grammars"; then
  for model in $models; do
    has_grammar $model || continue
    dir=exp/$model
    listed $model "wb kn" && size= || size="--max-ngrams $max_ngrams $compile_options"
    step bbos-asr compile $dir/model.lm $size -o $dir/G.arpa
    whole=$dir/G.arpa
    if ! grammar_only $model; then # a grammar can back off to classes, which ARPA cannot
      whole=$dir/classes.fst
      step bbos-asr compile $dir/model.lm $size -o $whole
    fi
    # The two grammars share a table, which neither may replace while the other needs it.
    if [[ $whole -nt $dir/G.fst ]]; then rm -f $dir/G.{fst,pt,words.txt}; fi
    step bbos-asr compile $whole ${words:+--words "$words"} -o $dir/G.fst
    step bbos-asr compile $whole ${words:+--words "$words"} -o $dir/G.pt
    step save bbos-asr ppl $whole "$test_text" --json -o $dir/grammar.ppl.json
  done
fi

if [[ -z $own_lattices ]] && in_stage 5 "first pass"; then
  bigram=exp/first_pass/bigram.arpa
  step bbos-asr train kn "$train_text" --order 2 --vocab "$vocab" "${jobs[@]}" -o $bigram
  step save bbos-asr ppl $bigram "$test_text" --json -o exp/first_pass/ppl.json
  step bbos-asr decode "$dev" --lm $bigram "${jobs[@]}" -o "$dev_lattices"
  step bbos-asr decode "$test" --lm $bigram "${jobs[@]}" -o "$test_lattices"
  for model in $first_pass_grammar; do
    step bbos-asr decode "$test" --lm exp/$model/G.arpa "${jobs[@]}" -o exp/$model/decode_test
    step save bbos-asr ppl exp/$model/G.arpa "$test_text" --json -o exp/$model/arpa.ppl.json
  done
fi

# rescore DEV TEST LM OUTPUT: the LM weight and word penalty are tuned on dev, and applied to test.
rescore() {
  step bbos-asr rescore "$2" --lm "$3" ${words:+--words "$words"} ${old_lm:+--old-lm "$old_lm"} \
    --tune "$1" --tune-ref "$dev_ref" --engine $engine --no-lattices $rescore_options \
    "${jobs[@]}" -o "$4"
}

wsj_trigram=data/wsj/lm/tcb20onp.arpa.gz
[[ $corpus == wsj && $wsj_text == newspaper && -f $wsj_trigram ]] || wsj_trigram=

if in_stage 6 "rescoring"; then
  first_pass=(${words:+--words "$words"} --no-lattices "${jobs[@]}")
  step bbos-asr rescore "$test_lattices" --tune "$dev_lattices" --tune-ref "$dev_ref" \
    --oracle "$test_ref" "${first_pass[@]}" -o exp/first_pass/best_paths
  for model in $models; do
    dir=exp/$model
    if has_grammar $model; then
      rescore "$dev_lattices" "$test_lattices" $dir/G.fst $dir/rescore_grammar
    fi
    if grammar_only $model; then
      continue
    elif listed $model "$nbest_models"; then
      lists=(${words:+--words "$words"} --to nbest -n "$nbest")
      step bbos-asr convert "$dev_lattices" "${lists[@]}" -o exp/first_pass/dev.nbest.tsv
      step bbos-asr convert "$test_lattices" "${lists[@]}" -o exp/first_pass/test.nbest.tsv
      rescore exp/first_pass/{dev,test}.nbest.tsv $dir/model.lm $dir/rescore_full
    else
      rescore "$dev_lattices" "$test_lattices" $dir/model.lm $dir/rescore_full
    fi
  done
  for model in $first_pass_grammar; do # its own lattices' best paths, at the weights tuned above
    dir=exp/$model
    step bbos-asr rescore $dir/decode_test --lm $dir/G.arpa --no-lattices \
      --weights $dir/rescore_grammar/weights.json -o $dir/best_paths
  done
  for lm in $wsj_trigram; do
    rescore "$dev_lattices" "$test_lattices" $lm exp/wsj_trigram/rescore_full
  done
  if $sweep; then
    step bbos-asr sweep "${annotated[@]}" --test "$test_text" --lattices "$test_lattices" \
      --ref "$test_ref" --tune "$dev_lattices" --tune-ref "$dev_ref" \
      ${words:+--words "$words"} ${old_lm:+--old-lm "$old_lm"} -o exp/sweep
  fi
fi

# row NAME HYPOTHESES [PERPLEXITY]
row() {
  table+=("$2" --name "$1" ${3:+--ppl "$1" "$3"})
}

if in_stage 7 "scoring"; then
  declare -A title=([wb]=Witten-Bell [kn]=Kneser-Ney [bbos]=BBOS [superarv]=SuperARV
    [bbos-shuffled]="BBOS, shuffled ontology" [bbos-plus]=bbos-plus
    [bbos-plus-shuffled]="bbos-plus, shuffled ontology" [best]=best)
  table=("$test_ref")
  [[ $own_lattices ]] && bigram_ppl= || bigram_ppl=exp/first_pass/ppl.json
  row "First pass" exp/first_pass/best_paths/hyp.txt $bigram_ppl
  [[ $wsj_trigram ]] && row "WSJ's trigram" exp/wsj_trigram/rescore_full/hyp.txt
  for model in $models; do
    dir=exp/$model name=${title[$model]}
    if ! grammar_only $model; then
      listed $model "$nbest_models" && how=", $nbest-best" || how=
      row "$name$how" $dir/rescore_full/hyp.txt $dir/full.ppl.json
      name+=", G.fst"
    fi
    has_grammar $model && row "$name" $dir/rescore_grammar/hyp.txt $dir/grammar.ppl.json
  done
  for model in $first_pass_grammar; do
    dir=exp/$model
    row "${title[$model]}, in the first pass" $dir/best_paths/hyp.txt $dir/arpa.ppl.json
  done
  row "Oracle" exp/first_pass/best_paths/oracle.txt
  listed kn "$models" && table+=(--baseline "${title[kn]}")
  [[ $corpus == demo ]] && table+=(--note "Reuters newswire; the speech is synthetic (Piper).")
  [[ $corpus == wsj ]] && table+=(--filter wsj --note "WSJ $wsj_test, with $wsj_text text.")
  log "The table and a report are saved in $PWD/exp/results"
  bbos-asr score "${table[@]}" $score_options -o exp/results/table.txt -o exp/results/table.md \
    -o exp/results/table.json -o exp/results/report.html
  [[ -z $results ]] || save results_page "$@" -o "$results"
fi
