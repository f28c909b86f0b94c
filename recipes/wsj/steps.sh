# shellcheck shell=bash
# Runs each step once: again only if its command, its inputs or its output have changed.
# shellcheck disable=SC2154  # run.sh sets the stages and the version

log() {
  echo "$(date +%T) $*" >&2
}

as_typed() {
  sed -E "s#(^| )'([[:alnum:]_./:,=-]+)'#\1\2#g" <<<"${*@Q}"
}

# in_stage N TITLE: whether to run stage N.
in_stage() {
  ((stage <= $1 && $1 <= stop_stage)) && log "Stage $1: $2"
}

# With a trap, a shell outlasts a command that is tidying up, so the folder is free at the end.
end_after_child() {
  trap 'exit 129' HUP
  trap 'exit 143' TERM
}

# Every child inherits the lock, so it lasts until the last of a killed run's commands has ended.
enter_work_dir() {
  mkdir -p -- "$1/data" "$1/exp/log" && cd -- "$1" || exit 1
  exec 9>>exp/log/lock
  flock --nonblock 9 || die "another run is working in $PWD. Wait for it, or use --work-dir."
  end_after_child
  find data exp -name '.partial-*' -prune -exec rm -rf {} +
}

# The contents of a file, or of one of the recipe's folders. A corpus may be too large to read on
# every run, so there the files' sizes and times stand in for it, as they do for audio.
fingerprint() {
  if [[ -f $1 ]]; then
    cksum <"$1"
  elif [[ $1 == /* ]]; then
    find -L "$1" -type f -printf '%P %s %T@\n' | LC_ALL=C sort | cksum
  else
    find "$1" -name __pycache__ -prune -o -type f ! -name '.*' -exec cksum {} + |
      LC_ALL=C sort | cksum
  fi
  if [[ -f $1/wav.scp ]]; then
    awk '{ for (i = 3; i <= NF; i++) print $i; sub(/^[^ \t]+[ \t]+/, ""); print }' "$1/wav.scp" |
      tr -d "\r'" | xargs -rd '\n' stat -Lc '%s %y' -- 2>/dev/null | cksum || true
  fi
}

# A command and the state of each path in it, but for the options that change no result.
describe() {
  echo "$version"
  while (($#)); do
    case $1 in
      --scheduler) shift ;;
      */*) echo "$1" && if [[ -e $1 ]]; then fingerprint "$1"; fi ;;
      *) echo "$1" ;;
    esac
    shift
  done
}

# step COMMAND... -o OUTPUT. The other arguments that have a slash in them are its inputs.
step() {
  local output=${!#} inputs line
  local name=exp/log/${output//\//_}
  inputs=$(describe "${@:1:$#-2}")
  if [[ -f $name.done && $(<"$name.done") == "$inputs$(describe "$output")" ]]; then
    log "$output is up to date"
    return
  fi
  rm -f "$name.done"
  line=$(as_typed "$@")
  log "$line"
  echo "# $line" >"$name.log"
  { end_after_child && "$@"; } 2>&1 | tee -a "$name.log" >&2 || {
    (($? == 137)) && die "that step was killed, most likely for lack of memory. Try a lower --nj."
    die "that step failed. Its log is $PWD/$name.log."
  }
  echo "$inputs$(describe "$output")" >"$name.done"
}

# results_page ARGUMENTS...: the table, under the command that made it.
results_page() {
  local models_text="the dev text" weights="tuned on the dev speech"
  $hold_out && models_text="documents held out of the training text"
  $has_dev || weights="cross-validated on the test speech"
  cat <<PAGE
# Results

\`\`\`console
$(as_typed ./run.sh "$@")
\`\`\`

Models are tuned on $models_text, and weights are $weights.
PPL is the perplexity of the test text, on one vocabulary. It scores unknown words, unless a note
says otherwise. The error rates are of the test speech.

PAGE
  cat exp/results/table.md
}

# save COMMAND... -o FILE, for a command that prints its result.
save() {
  local output=${!#}
  local scratch=${output%/*}/.partial-${output##*/}
  mkdir -p "${output%/*}" && "${@:1:$#-2}" >"$scratch" && mv "$scratch" "$output"
}
