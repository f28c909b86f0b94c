#!/usr/bin/env bash
# Compares language models in perplexity and word error rate: on WSJ, on your own corpus, or on a
# demo. conf/defaults.conf lists the settings. Each `step` is one command that you can also run by
# hand from the work folder; it is skipped while its inputs and its output are as it left them.
# shellcheck source-path=SCRIPTDIR disable=SC2154,SC2086,SC2206  # settings come from conf/; lists split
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
# These are n-grams or mixtures of them, so their grammar is what is rescored with.
grammar_only() { listed "$1" "wb kn bbos bbos-shuffled"; }
has_grammar() { grammar_only "$1" || listed "$1" "$compiled_models $first_pass_grammar"; }

# ---- What this run does
uses_ctc=false annotates=false reads_parses=false
[[ -z $test_lattices && $acoustic_model != pocketsphinx ]] && uses_ctc=true
# `best` parses a sample of the text by itself, so only the others need all of it annotated.
[[ $models =~ bbos|superarv || $sweep == true ]] && annotates=true
[[ $annotates == true || $models == *best* ]] && reads_parses=true

# ---- Set-up: everything that is installed or downloaded is fetched here.
extras=() downloads=()
[[ $reads_parses == true && -z $train_conllu ]] && extras+=(annotate) downloads+=(parser)
[[ $models =~ bbos|best || $sweep == true ]] && extras+=(ontology) downloads+=(wordnet)
[[ $corpus != own || $dev_data$test_data ]] && extras+=(audio)
[[ $corpus == demo ]] && extras+=(demo) downloads+=(reuters voices)
[[ $uses_ctc == true || $neural_lm ]] && extras+=(neural)
[[ $uses_ctc == true ]] && downloads+=(--model "$acoustic_model")
[[ $neural_lm ]] && downloads+=(--model "$neural_lm")
[[ $scheduler ]] && extras+=(cluster)
[[ $engine == k2 ]] && extras+=(k2)
[[ ${BBOS_ASR_ROOT:-} ]] && "$BBOS_ASR_ROOT/local/setup_env.sh" core "${extras[@]}"
version=$(bbos-asr --version) || die "bbos-asr is not installed. In a clone, run ./run.sh."
# In a clone the code changes between versions too.
[[ ${BBOS_ASR_ROOT:-} ]] && version+=$(cd "$BBOS_ASR_ROOT" && fingerprint bbos_asr)
((${#downloads[@]})) && bbos-asr download "${downloads[@]}"
$setup_only && exit
if [[ $engine == k2 ]]; then
  bbos-asr doctor k2 >&2
elif [[ -z $engine ]] && bbos-asr doctor k2 &>/dev/null; then
  engine=k2
  log "Rescoring will use the k2 engine"
elif [[ -z $engine ]]; then
  engine=native
  log "Rescoring will use the native engine, as there is no working k2. The results are the same"
fi

# ---- Where things lie
enter_work_dir "${work_dir:-${BBOS_ASR_ROOT:-$recipe}}"
[[ $nj ]] && export BBOS_ASR_NJ=$nj
jobs=(${scheduler:+--scheduler "$scheduler"})
data=data/$corpus
dev=$data/dev test=$data/test
if [[ $corpus == wsj ]]; then
  dev=$data/$wsj_dev test=$data/$wsj_test test_text=$data/lm/$wsj_test.txt
  dev_ref=data/wsj_refs/dev test_ref=data/wsj_refs/test
fi
own_vocab=$vocab own_conllu=$train_conllu own_lattices=$test_lattices
own_text=$train_text own_dev_text=$dev_text own_test_text=$test_text
[[ $corpus == own ]] && train_text= # stage 1 makes it from yours
: "${train_text:=$data/lm/train.txt}" "${vocab:=$data/lm/vocab.txt}"
: "${test_text:=$data/lm/test.txt}" "${test_ref:=$test/text}"
: "${train_conllu:=exp/annotate/train.conllu.gz}" "${test_lattices:=exp/first_pass/decode_test}"
if $has_dev; then
  : "${dev_text:=$data/lm/dev.txt}" "${dev_ref:=$dev/text}"
  : "${dev_lattices:=exp/first_pass/decode_dev}"
fi
[[ $dev_text ]] || hold_out=true
[[ $own_lattices ]] && first_pass_grammar=
first_pass_grammar=$(among "$first_pass_grammar" "$models")

import_speech() {
  if [[ -f $1/wav.scp ]]; then
    step bbos-asr prepare kaldi "$1" -o "$2"
  else
    step bbos-asr prepare manifest "$1" -o "$2"
  fi
}

if in_stage 1 "data"; then
  case $corpus in
    demo)
      step bbos-asr prepare demo ${demo_stories:+--stories "$demo_stories"} \
        --spoken-words "$demo_spoken_words" --dev-words "$demo_dev_words" \
        --vocab-size "$vocab_size" -o $data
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
      if $has_dev; then
        [[ $dev_ref == "$dev/text" || -z $own_lattices ]] && import_speech "$dev_data" "$dev"
        [[ $own_dev_text ]] || step bbos-asr prepare text "$dev_ref" -o "$dev_text"
      fi
      [[ $test_ref == "$test/text" || -z $own_lattices ]] && import_speech "$test_data" "$test"
      [[ $own_test_text ]] || step bbos-asr prepare text "$test_ref" -o "$test_text"
      # Prose takes its letter case from --dev, and nothing else.
      step bbos-asr prepare train-text "$own_text" --dev "${dev_text:-$test_text}" \
        ${own_vocab:+--vocab "$vocab"} -o "$train_text"
      [[ $own_vocab ]] || step bbos-asr prepare vocab "$train_text" --size "$vocab_size" -o "$vocab"
      ;;
  esac
fi

if $annotates && [[ -z $own_conllu ]] && in_stage 2 "annotation"; then
  step bbos-asr annotate "$train_text" "${jobs[@]}" -o "$train_conllu"
fi

if in_stage 3 "language models"; then
  [[ $annotates == true || $own_conllu ]] && parsed=$train_conllu || parsed=$train_text
  $hold_out && tuning_text=() || tuning_text=(--dev "$dev_text")
  for model in $models; do
    kind=${model%-shuffled}
    options=${kind//-/_}_options
    case $model in
      wb | kn) arguments=("$train_text") ;;
      *-shuffled) arguments=("$parsed" "${tuning_text[@]}" --shuffle-ontology 1) ;;
      *) arguments=("$parsed" "${tuning_text[@]}") ;;
    esac
    step bbos-asr train $kind "${arguments[@]}" --vocab "$vocab" "${jobs[@]}" ${!options} \
      -o exp/$model/model.lm
    grammar_only $model ||
      step save bbos-asr ppl exp/$model/model.lm "$test_text" --json -o exp/$model/full.ppl.json
  done
fi

if in_stage 4 "grammars"; then
  for model in $models; do
    has_grammar $model || continue
    dir=exp/$model
    listed $model "wb kn" && size= || size="--max-ngrams $max_ngrams $compile_options"
    # A recogniser's words.txt may lack some of our words, and perplexity needs them all.
    [[ $words ]] && whole=$dir/whole.fst || whole=$dir/G.fst
    # Grammars share a table, which none may replace while an outdated one needs it.
    if [[ $dir/model.lm -nt $whole ]]; then
      rm -f $dir/G.{arpa,fst,pt,words.txt} $dir/whole.{fst,words.txt}
    fi
    step bbos-asr compile $dir/model.lm $size -o $whole
    step save bbos-asr ppl $whole "$test_text" --json -o $dir/grammar.ppl.json
    [[ $words ]] && step bbos-asr compile $whole --words "$words" -o $dir/G.fst
    $export_grammars && step bbos-asr compile $whole ${words:+--words "$words"} -o $dir/G.pt
    if $export_grammars || { ! $uses_ctc && listed $model "$first_pass_grammar"; }; then
      step bbos-asr compile $dir/model.lm $size -o $dir/G.arpa
    fi
  done
fi

acoustics=(--acoustic-model "$acoustic_model" ${device:+--device "$device"} "${jobs[@]}")
favoured=(${phrases:+--phrases "$phrases"})

# decode SPEECH LM OUTPUT [CTC OPTIONS...]. pocketsphinx has no weights to set or tune.
decode() {
  local recogniser=("${jobs[@]}")
  $uses_ctc && recogniser=("${acoustics[@]}" "${favoured[@]}" "${@:4}")
  step bbos-asr decode "$1" --lm "$2" "${recogniser[@]}" $decode_options -o "$3"
}

if [[ -z $own_lattices ]] && in_stage 5 "first pass"; then
  bigram=exp/first_pass/bigram.arpa
  step bbos-asr train kn "$train_text" --order 2 --vocab "$vocab" "${jobs[@]}" -o $bigram
  step save bbos-asr ppl $bigram "$test_text" --json -o exp/first_pass/ppl.json
  # Without a dev set only rescoring is tuned, so the lattices must be wide enough for any weights.
  search=(--lm-weight 1 --beam 100 --lattice-beam 15)
  if $has_dev; then
    decode "$dev" $bigram "$dev_lattices" --tune "$dev" --tune-ref "$dev_ref"
    search=(--weights "$dev_lattices/weights.json")
  fi
  decode "$test" $bigram "$test_lattices" "${search[@]}"
  $uses_ctc && step bbos-asr decode "$test" "${acoustics[@]}" --no-lattices -o exp/first_pass/greedy
  for model in $first_pass_grammar; do
    $has_dev && search=(--tune "$dev" --tune-ref "$dev_ref")
    $uses_ctc && grammar=G.fst || grammar=G.arpa # pocketsphinx reads only n-grams
    decode "$test" exp/$model/$grammar exp/$model/decode_test "${search[@]}"
  done
fi

# best_paths DEV TEST OUTPUT [OPTIONS...]: the weights are tuned on DEV, or cross-validated on TEST.
best_paths() {
  local tuning=(--tune-ref "$test_ref")
  $has_dev && tuning=(--tune "$1" --tune-ref "$dev_ref")
  step bbos-asr rescore "$2" "${@:4}" ${words:+--words "$words"} "${tuning[@]}" --no-lattices \
    "${jobs[@]}" -o "$3"
}

# rescore DEV TEST LM OUTPUT [OPTIONS...]
rescore() {
  best_paths "$1" "$2" "$4" --lm "$3" ${old_lm:+--old-lm "$old_lm"} "${favoured[@]}" \
    --engine $engine "${@:5}" $rescore_options
}

wsj_trigram=data/wsj/lm/tcb20onp.arpa.gz
[[ $corpus == wsj && $wsj_text == newspaper && -f $wsj_trigram ]] || wsj_trigram=

if in_stage 6 "rescoring"; then
  lattices=("$dev_lattices" "$test_lattices")
  best_paths "${lattices[@]}" exp/first_pass/best_paths --oracle "$test_ref"
  for model in $models; do
    dir=exp/$model
    if has_grammar $model; then
      rescore "${lattices[@]}" $dir/G.fst $dir/rescore_grammar
    fi
    if grammar_only $model; then
      continue
    elif listed $model "$nbest_models"; then
      lists=(${words:+--words "$words"} --to nbest -n "$nbest")
      $has_dev && step bbos-asr convert "$dev_lattices" "${lists[@]}" -o exp/first_pass/dev.nbest.tsv
      step bbos-asr convert "$test_lattices" "${lists[@]}" -o exp/first_pass/test.nbest.tsv
      rescore exp/first_pass/{dev,test}.nbest.tsv $dir/model.lm $dir/rescore_full
    else
      rescore "${lattices[@]}" $dir/model.lm $dir/rescore_full
    fi
  done
  for model in $first_pass_grammar; do # its own lattices' best paths
    dir=exp/$model
    if ! $has_dev; then
      rescore "" $dir/decode_test $dir/G.fst $dir/best_paths
    elif $uses_ctc; then # at the weights that the search was tuned to
      step bbos-asr rescore $dir/decode_test --no-lattices -o $dir/best_paths
    else
      step bbos-asr rescore $dir/decode_test --lm $dir/G.fst "${favoured[@]}" --no-lattices \
        --weights $dir/rescore_grammar/weights.json -o $dir/best_paths
    fi
  done
  for lm in $wsj_trigram; do
    rescore "${lattices[@]}" $lm exp/wsj_trigram/rescore_full
  done
  if [[ $neural_lm ]]; then # k2 is often built for the CPU alone, and --device is for both
    rescore "${lattices[@]}" exp/$deploy/model.lm exp/neural_lm/rescore_full \
      --neural-lm "$neural_lm" ${device:+--device "$device" --engine native}
  fi
  if $sweep; then
    step bbos-asr sweep "$train_conllu" --dev "$dev_text" --vocab "$vocab" --test "$test_text" \
      --lattices "$test_lattices" --ref "$test_ref" --tune "$dev_lattices" --tune-ref "$dev_ref" \
      ${words:+--words "$words"} ${old_lm:+--old-lm "$old_lm"} "${jobs[@]}" -o exp/sweep
  fi

  # The model to deploy. In a CTC search it needs weights of its own, which a lone set tunes too.
  dir=exp/$deploy
  if $uses_ctc; then
    tuned=(--tune "$test" --tune-ref "$test_ref")
    $has_dev && tuned=(--tune "$dev" --tune-ref "$dev_ref")
    weights=$dir/decode_deployed
    decode "$test" $dir/model.lm $weights "${tuned[@]}" --no-lattices
    use=(decode SPEECH --acoustic-model "$acoustic_model" $decode_options)
  else
    grammar_only $deploy && weights=$dir/rescore_grammar || weights=$dir/rescore_full
    use=(rescore INPUT ${words:+--words "$words"} ${old_lm:+--old-lm "$old_lm"} $rescore_options)
  fi
  step save cat $dir/model.lm -o exp/deploy/model.lm
  step save cat $weights/weights.json -o exp/deploy/weights.json
  save as_typed bbos-asr "${use[@]}" --lm model.lm --weights weights.json "${favoured[@]}" \
    -o OUT -o exp/deploy/command.txt
  log "The model to deploy ($deploy), its weights and their command are in $PWD/exp/deploy"
fi

# row NAME HYPOTHESES [PERPLEXITY]
row() {
  table+=("$2" --name "$1" ${3:+--ppl "$1" "$3"})
}

if in_stage 7 "scoring"; then
  declare -A title=([wb]=Witten-Bell [kn]=Kneser-Ney [bbos]=BBOS [superarv]=SuperARV
    [bbos-shuffled]="BBOS, shuffled ontology" [bbos-plus]=bbos-plus
    [bbos-plus-shuffled]="bbos-plus, shuffled ontology" [best]=best)
  table=("$test_ref" "${favoured[@]}")
  # Without an LM, nothing writes WSJ's `U. S.` and `MR.`, so that row would be unfair there.
  [[ $uses_ctc == true && $corpus != wsj ]] && row "No LM" exp/first_pass/greedy/hyp.txt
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
    row "${title[$model]}, in the first pass" $dir/best_paths/hyp.txt $dir/grammar.ppl.json
  done
  if $uses_ctc && $has_dev; then
    grammar_only $deploy && ppl=grammar.ppl.json || ppl=full.ppl.json
    row "${title[$deploy]}, as deployed" exp/$deploy/decode_deployed/hyp.txt exp/$deploy/$ppl
  fi
  [[ $neural_lm ]] && row "${title[$deploy]} and ${neural_lm##*/}" exp/neural_lm/rescore_full/hyp.txt
  row "Oracle" exp/first_pass/best_paths/oracle.txt
  listed kn "$models" && table+=(--baseline "${title[kn]}")
  $uses_ctc && table+=(--ignore-case) # the greedy result is in the tokens' case
  [[ $corpus == demo ]] && table+=(--note "Reuters newswire; the speech is synthetic (Piper).")
  [[ $corpus == wsj ]] && table+=(--filter wsj --note "WSJ $wsj_test, with $wsj_text text.")
  [[ $own_lattices ]] || table+=(--note "The acoustic model is ${acoustic_model##*/}.")
  $has_dev || table+=(--note "The weights are cross-validated on this speech.")
  log "The table and a report are saved in $PWD/exp/results"
  bbos-asr score "${table[@]}" $score_options -o exp/results/table.txt -o exp/results/table.md \
    -o exp/results/table.json -o exp/results/report.html
  [[ -z $results ]] || save results_page "$@" -o "$results"
fi
