#!/usr/bin/env bash
# With Kaldi's programs alone: trains monophones on data/speech, builds HCLG from
# data/lang_test_old/G.fst, and decodes the same speech into exp/decode in two jobs.
set -euo pipefail
lang=data/lang_test_old
mkdir -p exp/decode

fstcompile --isymbols=$lang/phones.txt --osymbols=$lang/words.txt $lang/lexicon.fst.txt |
  fstarcsort --sort_type=olabel >exp/L_disambig.fst
fstrmsymbols $lang/phones/disambig.int exp/L_disambig.fst | fstarcsort --sort_type=olabel >exp/L.fst
compute-mfcc-feats --dither=0 --use-energy=false scp:data/speech/wav.scp ark:- |
  apply-cmvn-sliding --center=true --norm-vars=true ark:- ark:- |
  add-deltas ark:- ark,scp:exp/feats.ark,exp/feats.scp

gmm-init-mono --train-feats=scp:exp/feats.scp $lang/topo 39 exp/final.mdl exp/tree
compile-train-graphs exp/tree exp/final.mdl exp/L.fst ark:data/speech/text.int ark:exp/graphs
align-equal-compiled ark:exp/graphs scp:exp/feats.scp ark:exp/ali
for gaussians in 0 100 100 100 150 150 200 250 300 400 500 700 900 1200 1200 1200; do
  if [ "$gaussians" != 0 ]; then
    gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=8 --retry-beam=60 \
      exp/final.mdl ark:exp/graphs scp:exp/feats.scp ark:exp/ali
  fi
  gmm-acc-stats-ali exp/final.mdl scp:exp/feats.scp ark:exp/ali exp/statistics
  gmm-est --min-gaussian-occupancy=3 --min-count=10 --mix-up="$gaussians" exp/final.mdl exp/statistics exp/final.mdl
done

fsttablecompose exp/L_disambig.fst $lang/G.fst | fstdeterminizestar --use-log=true |
  fstminimizeencoded | fstpushspecial |
  fstcomposecontext --context-size=1 --central-position=0 \
    --read-disambig-syms=$lang/phones/disambig.int exp/contexts |
  fstarcsort --sort_type=ilabel >exp/CLG.fst
make-h-transducer --disambig-syms-out=exp/disambig.int exp/contexts exp/tree exp/final.mdl >exp/H.fst
fsttablecompose exp/H.fst exp/CLG.fst | fstdeterminizestar --use-log=true |
  fstrmsymbols exp/disambig.int | fstrmepslocal | fstminimizeencoded |
  add-self-loops --self-loop-scale=0.1 --reorder=true exp/final.mdl >exp/HCLG.fst

echo 2 >exp/decode/num_jobs
for job in 1 2; do
  split -n r/$job/2 exp/feats.scp | gmm-latgen-faster --acoustic-scale=0.1 --beam=12 \
    --lattice-beam=4 --max-active=1000 --allow-partial=true \
    exp/final.mdl exp/HCLG.fst scp:- "ark:|gzip -c >exp/decode/lat.$job.gz"
done
