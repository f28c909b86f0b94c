#!/usr/bin/env bash
# Stands in for Kaldi's job runner, which its conda package lacks. As there, the arguments are
# joined, logged and read by a shell.
# Usage: run.pl [--option value]... [JOB=1:N] LOG COMMAND...
set -eu
echo "$*" >>submitted
while [[ $1 == --* ]]; do shift 2; done
last=1
if [[ $1 == JOB=1:* ]]; then
  last=${1#JOB=1:}
  shift
fi
log=$1
shift
line=$*
mkdir -p "$(dirname "$log")"
for ((job = 1; job <= last; job++)); do
  echo "# ${line//JOB/$job}" >"${log//JOB/$job}"
  bash -c "${line//JOB/$job}" >>"${log//JOB/$job}" 2>&1
done
