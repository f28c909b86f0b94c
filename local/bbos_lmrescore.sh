#!/usr/bin/env bash
# Rescores and scores a decode folder, in place of steps/lmrescore.sh. Back-off is always exact.
#
# Usage: local/bbos_lmrescore.sh [options] \
#          <old-lang-dir> <new-lang-dir> <data-dir> <input-decode-dir> <output-decode-dir>
#  e.g.: local/bbos_lmrescore.sh --cmd "$decode_cmd" data/lang_test_tgpr data/lang_test_best \
#          data/test_dev93 exp/tri4b/decode_tgpr_dev93 exp/tri4b/decode_best_dev93
#
#   --cmd run.pl            how to run the jobs
#   --lm MODEL              rescore with this whole model, not with <new-lang-dir>/G.fst
#   --keep-oov false        keep the paths through words that the new LM lacks, as rare words
#   --trust-old-lm false    do not test that <old-lang-dir>/G.fst decoded the lattices
#   --skip-scoring false    write only the lattices
#   --min-lmwt 7, --max-lmwt 17, --word-ins-penalty 0.0,0.5,1.0
#                           the scoring grid; these may also come in --scoring-opts "..."
#   --mode, --self-loop-scale, --acoustic-scale, --beam
#                           accepted and unused: the result is that of Kaldi's --mode 3
set -euo pipefail
# shellcheck source=local/bbos_common.sh
. "$(dirname "$0")/bbos_common.sh"

lm='' skip_scoring=false scoring_opts='' min_lmwt=7 max_lmwt=17 word_ins_penalty=0.0,0.5,1.0
keep_oov=false trust_old_lm=false
options="lm keep_oov trust_old_lm skip_scoring scoring_opts min_lmwt max_lmwt word_ins_penalty"
options+=" mode self_loop_scale acoustic_scale beam"
parse_arguments 5 "$@"
if [ -n "$scoring_opts" ]; then
  read -ra more <<<"$scoring_opts"
  parse_arguments 5 "${more[@]}" "${arguments[@]}"
fi
old_lang=${arguments[0]} new_lang=${arguments[1]} data=${arguments[2]}
in_dir=${arguments[3]} out_dir=${arguments[4]%/}

# utils/build_const_arpa_lm.sh copies a lang folder whole, so a G.fst beside G.carpa is another LM.
[[ -n $lm || ! -e $new_lang/G.carpa ]] ||
  die "$new_lang/G.carpa cannot be read. Give the ARPA file that it was built from as --lm."
! grep -qs '^# .*lattice-lmrescore-const-arpa' "$in_dir"/log/rescorelm.1.log ||
  die "$in_dir holds the costs of a G.carpa. Give the first pass's decode and lang folders."
lm=${lm:-$new_lang/G.fst}

require_plain "$lm" "$word_ins_penalty"
require_files "$old_lang/G.fst" "$old_lang/words.txt" "$new_lang/words.txt" "$lm" "$in_dir/num_jobs"
cmp -s "$old_lang/words.txt" "$new_lang/words.txt" ||
  die "$old_lang and $new_lang differ in words.txt. Make the new one with bbos_format_lm.sh."
[ ! "$in_dir" -ef "$out_dir" ] || die "$out_dir holds the input. Name another folder."
[[ ! -e $out_dir/lat.1.gz || -e $out_dir/log/rescorelm.1.log ]] ||
  die "$out_dir holds lattices that no rescoring wrote. The output folder comes last."
for name in skip_scoring keep_oov trust_old_lm; do
  [[ ${!name} =~ ^(true|false)$ ]] || die "--${name//_/-} takes true or false."
done
[[ $min_lmwt,$max_lmwt =~ ^[0-9]+,[0-9]+$ && $min_lmwt -le $max_lmwt ]] ||
  die "--min-lmwt and --max-lmwt take whole numbers, the smaller first."
jobs=$(tr -d '[:space:]' <"$in_dir/num_jobs")
[[ $jobs =~ ^[1-9][0-9]*$ ]] || die "$in_dir/num_jobs must hold the number of lat.*.gz files."
[ ! -e "$in_dir/lat.$((jobs + 1)).gz" ] || die "$in_dir has more lat.*.gz files than num_jobs says."
for ((job = 1; job <= jobs; job++)); do
  require_files "$in_dir/lat.$job.gz"
done

flags=()
$keep_oov || flags+=(--refuse-oov)
! $trust_old_lm || flags+=(--trust-old-lm)
if ! $skip_scoring; then
  require_files "$data/text"
  flags+=(--grid --grid-weights "$(seq -s, "$min_lmwt" "$max_lmwt")")
  flags+=(--grid-penalties "$word_ins_penalty")
fi
make_scratch_in "$out_dir"
submit JOB=1:"$jobs" "$out_dir/log/rescorelm.JOB.log" \
  bbos-asr rescore "$in_dir/lat.JOB.gz" --words "$old_lang/words.txt" --old-lm "$old_lang/G.fst" \
  --lm "$lm" --nj 1 "${flags[@]}" -o "$scratch/JOB"
grep -h '^Warning' "$out_dir"/log/rescorelm.*.log >&2 || true

rm -rf "$out_dir"/{num_jobs,lat.*.gz,wer_*,scoring_kaldi}
mv "$scratch"/*/lat.*.gz "$out_dir"
echo "$jobs" >"$out_dir/num_jobs"
if $skip_scoring; then
  exit 0
fi

# The recipe's own text filters, chosen as steps/scoring/score_kaldi_wer.sh chooses them.
filter() {
  local program
  for program in "local/wer_$1_filter" local/wer_output_filter cat; do
    [ ! -x "$program" ] || break
  done
  "$program"
}

scoring=$out_dir/scoring_kaldi points=() hypotheses=()
mkdir -p "$scoring"
filter ref <"$data/text" >"$scoring/test_filt.txt"
for folder in "$scratch"/1/penalty_*; do
  penalty=${folder##*_}
  mkdir -p "$scoring/penalty_$penalty"
  for ((weight = min_lmwt; weight <= max_lmwt; weight++)); do
    name=penalty_$penalty/$weight.txt
    seq "$jobs" | while read -r job; do cat "$scratch/$job/$name"; done | filter hyp >"$scoring/$name"
    points+=("${weight}_$penalty")
    hypotheses+=("$scoring/$name")
  done
done

literal=(--ids --normalize none --unit word) # as compute-wer counts
submit "$scoring/log/score.log" bbos-asr score "$scoring/test_filt.txt" "${hypotheses[@]}" \
  --format kaldi "${literal[@]}" '>' "$scratch/wers"
for point in "${points[@]}"; do
  for _ in 1 2 3; do read -r line && echo "$line"; done >"$out_dir/wer_$point"
  echo "$(head -n 1 "$out_dir/wer_$point") $out_dir/wer_$point"
done <"$scratch/wers" >"$scratch/lines"
best=$(sort -s -k4,4n "$scratch/lines" | sed -n 1p)
penalty=${best##*_} weight=${best%_*}
weight=${weight##*_}

speakers=()
[ ! -f "$data/utt2spk" ] || speakers=(--utt2spk "$data/utt2spk")
submit "$scoring/log/details.log" bbos-asr score "$scoring/test_filt.txt" \
  "$scoring/penalty_$penalty/$weight.txt" "${literal[@]}" "${speakers[@]}" \
  --details "$scoring/wer_details"
grep '^Warning' "$scoring/log/details.log" >&2 || true
echo "$weight" >"$scoring/wer_details/lmwt"
echo "$penalty" >"$scoring/wer_details/wip"
echo "$best" | tee "$scoring/best_wer"
