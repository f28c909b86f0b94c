# shellcheck shell=bash
# Reads the settings: conf/defaults.conf, then --config FILE, then the other options.
# shellcheck disable=SC2034,SC2154  # run.sh shares these variables

die() {
  echo "Error: $*" >&2
  exit 1
}

# listed WORD LIST
listed() { [[ " $2 " == *" $1 "* ]]; }

# among LIST OTHER: the words of LIST that OTHER has too.
among() {
  local word
  for word in $1; do
    if listed "$word" "$2"; then echo -n "$word "; fi
  done
}

usage() {
  cat <<USAGE
Usage: run.sh [--config FILE] [--stage N] [--stop-stage N] [--nj N] [--setup-only] [--SETTING VALUE]...

Compares language models in perplexity and word error rate. With no corpus, it runs on a demo.
Stages: 1 data, 2 annotation, 3 models, 4 grammars, 5 first pass, 6 rescoring, 7 scoring.

Examples:
  run.sh --config quick
  run.sh --wsj0 LDC93S6B --wsj1 LDC94S13B
  run.sh --config my.conf --models "kn best"

USAGE
  cat "$recipe/conf/defaults.conf"
}

is_setting() {
  [[ $1 =~ ^[a-z0-9_]+$ ]] && grep -q "^$1=" "$recipe/conf/defaults.conf"
}

read_config() {
  local file text line number=0
  for file in "$1" "$recipe/$1" "$recipe/conf/$1.conf"; do
    [[ -f $file ]] && break
  done
  [[ -f $file ]] || die "there is no configuration $1. See $recipe/conf for some."
  text=$(LC_ALL=C sed $'1s/^\xef\xbb\xbf//; s/\r$//' <"$file")
  while IFS=$' \t' read -r line; do
    number=$((number + 1))
    [[ -z $line || $line == '#'* ]] && continue
    is_setting "${line%%=*}" ||
      die "$file:$number: expected setting=value, with a setting that run.sh --help lists."
    [[ ${line#*=} =~ ^([^[:blank:]\"\'\;\&\|\<\>]|\"[^\"]*\"|\'[^\']*\')*([[:blank:]]+#.*)?$ ]] ||
      die "$file:$number: put the value in double quotes."
    eval "$line" # a shell assignment, as in Kaldi, so that ~ and $HOME work
  done <<<"$text"
}

read_options() {
  local name config=
  local -A given=()
  setup_only=false
  while (($#)); do
    case $1 in
      -h | --help) usage && exit ;;
      --setup-only) setup_only=true && shift ;;
      --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
      --*)
        name=${1#--} && name=${name//-/_}
        [[ $name == config ]] || is_setting "$name" || die "unknown option $1. See run.sh --help."
        (($# > 1)) || die "$1 needs a value."
        if [[ $name == config ]]; then config=$2; else given[$name]=$2; fi
        shift 2
        ;;
      *) die "unexpected argument $1. See run.sh --help." ;;
    esac
  done
  [[ -z $config && ${given[wsj0]:-}${given[wsj1]:-} ]] && config=$recipe/conf/wsj-kaldi.conf
  read_config "$recipe/conf/defaults.conf"
  [[ -z $config ]] || read_config "$config"
  for name in "${!given[@]}"; do
    printf -v "$name" %s "${given[$name]}"
  done
  [[ -z $results || $results == /* ]] || results=$PWD/$results
  check_values
  check_corpus
  settle_models
  settle_first_pass
}

check_values() {
  local name model known="wb kn bbos bbos-shuffled superarv bbos-plus bbos-plus-shuffled best"
  for name in stage stop_stage vocab_size max_ngrams nbest demo_{spoken,dev}_words ${nj:+nj}; do
    [[ ${!name} =~ ^(0|[1-9][0-9]{0,11})$ ]] || die "$name must be a whole number, not '${!name}'."
  done
  for name in sweep controls hold_out wsj_check_counts ${export_grammars:+export_grammars}; do
    [[ ${!name} =~ ^(true|false)$ ]] || die "$name must be true or false, not '${!name}'."
  done
  [[ $engine =~ ^(k2|native|)$ ]] || die "engine must be k2 or native, not '$engine'."
  [[ ${models// /} ]] || die "models is empty. Choose from: $known."
  for model in $models $compiled_models $nbest_models $first_pass_grammar; do
    listed "$model" "$known" || die "there is no model '$model'. Choose from: $known."
  done
}

# Sets $corpus and $has_dev, and makes each path absolute.
check_corpus() {
  local name own=
  for name in wsj0 wsj1 phrases train_text train_conllu vocab dev_text test_text dev_data \
    test_data dev_lattices test_lattices dev_ref test_ref words old_lm; do
    [[ ${!name} ]] || continue
    [[ -e ${!name} ]] || die "$name is ${!name}, which does not exist."
    make_absolute $name
    listed $name "wsj0 wsj1 phrases" || own=$name
  done
  has_dev=true
  if [[ $wsj0$wsj1 ]]; then
    corpus=wsj
    [[ -z $own ]] || die "give either the WSJ discs or your own $own, not both."
  elif [[ $own ]]; then
    corpus=own
    check_own_corpus
  else
    corpus=demo
    : "${export_grammars:=false}"
    [[ $wsj_text == newspaper ]] || die "this configuration needs --wsj0 DIR --wsj1 DIR."
  fi
  : "${export_grammars:=true}"
}

make_absolute() {
  [[ ${!1} == /* ]] || printf -v "$1" %s "$PWD/${!1}"
}

check_own_corpus() {
  local name needed="train_text ${dev_lattices:+test_lattices}"
  [[ $dev_data$dev_lattices$dev_ref ]] || has_dev=false
  $has_dev && needed+=" ${test_lattices:+dev_lattices}"
  for name in $needed; do
    [[ ${!name} ]] || die "your own corpus needs $name too. See $recipe/conf/own-*.conf."
  done
  [[ $test_data || ($test_lattices && $test_ref) ]] ||
    die "give test_data, or test_lattices with test_ref."
  [[ $has_dev == false || $dev_data || ($dev_lattices && $dev_ref) ]] ||
    die "give dev_data and test_data, or lattices with dev_ref and test_ref."
  [[ $has_dev == true || $sweep == false ]] || die "the sweep needs a dev set. Give one."
  [[ $hold_out == false || -z $dev_text ]] || die "give either dev_text or hold_out=true, not both."
}

# Adds the controls to $models, and chooses $deploy.
settle_models() {
  local model
  if $controls; then
    [[ $models == *bbos* ]] || die "the controls are those of bbos and bbos-plus. Add one to models."
    for model in $(among "bbos bbos-plus" "$models"); do
      models=" $models "
      listed "$model-shuffled" "$models" || models=${models/ $model / $model $model-shuffled }
    done
  fi
  # The strongest come first.
  [[ $deploy ]] || read -r deploy _ <<<"$(among "best superarv bbos-plus kn bbos wb" "$models") $models"
  listed "$deploy" "$models" || die "deploy is '$deploy', which is not among the models."
}

settle_first_pass() {
  local name
  for name in ${test_lattices:+acoustic_model decode_options}; do
    [[ -z ${!name} ]] || die "your lattices take the place of the first pass. Leave out $name."
  done
  : "${acoustic_model:=facebook/wav2vec2-base-960h}"
  [[ -z $device || $neural_lm || (-z $test_lattices && $acoustic_model != pocketsphinx) ]] ||
    die "device is for a CTC model or neural_lm. Leave it out."
  for name in acoustic_model neural_lm; do # a folder, or else a name on the hub
    if [[ -d ${!name} && ${!name} != pocketsphinx ]]; then
      make_absolute $name
      printf -v $name %s "${!name%/}"
    fi
  done
}
