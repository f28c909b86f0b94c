# shellcheck shell=bash
# Sourced by the other bbos_*.sh scripts, which run from a Kaldi egs folder.

cmd=run.pl

die() {
  echo "$0: $*" >&2
  exit 1
}

# parse_arguments COUNT "$@" sets $some_name for each --some-name VALUE that is listed in $options,
# and leaves COUNT others in the array $arguments.
parse_arguments() {
  local count=$1 name
  shift
  echo "$0 $*" >&2
  if [ -f path.sh ]; then
    set +eu # path.sh files are seldom written for strict mode
    # shellcheck source=/dev/null
    . ./path.sh
    set -eu
  fi
  while [[ ${1:-} == --* && $# -ge 2 ]]; do
    name=${1#--}
    name=${name//-/_}
    [[ " cmd ${options:?} " == *" $name "* ]] || die "there is no option $1. See $0 --help."
    printf -v "$name" %s "$2"
    shift 2
  done
  if [ $# != "$count" ]; then
    sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
    [ "${1:-}" = --help ] && exit 0
    exit 1
  fi
  arguments=("$@")
  require_plain "${arguments[@]}"
  command -v bbos-asr >/dev/null || die "bbos-asr is not on PATH. Add its folder in path.sh."
}

# run.pl and its kin hand their arguments to a shell unquoted, and replace JOB in them.
require_plain() {
  local word
  for word; do
    if [[ $word == *[][[:space:]\\\`\'\"\$\&\|\;\<\>\(\)\{\}*?#]* || $word == *JOB* ]]; then
      die "Kaldi's job scripts would misread '$word'. Rename it, or link to it by a plain name."
    fi
  done
}

require_files() {
  local file
  for file; do
    [ -f "$file" ] || die "$file is missing."
  done
}

# submit [JOB=1:N] LOG COMMAND... runs through --cmd, which may carry options of its own.
submit() {
  local runner log=$1
  read -ra runner <<<"$cmd"
  command -v "${runner[0]:-}" >/dev/null ||
    die "--cmd '$cmd' is not on PATH. Run this from an egs folder, whose path.sh adds utils/."
  [[ $1 != JOB=* ]] || log=${2//JOB/*}
  "${runner[@]}" "$@" || {
    # shellcheck disable=SC2086 # a pattern
    grep -h '^Error' $log | sort -u >&2 || true
    die "failed. See $log."
  }
}

# Results are made in $scratch and moved out when whole.
make_scratch_in() {
  scratch=$1/.partial-$$
  mkdir -p "$scratch"
  trap 'rm -rf "$scratch"' EXIT
}
