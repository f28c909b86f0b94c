"""A miniature copy of the WSJ discs, in either layout and either letter case."""

import io
from collections import defaultdict

import numpy as np

from tests.demo_data import SHARED_DATA

INDICES = {
    "11-13.1/wsj0/doc/indices/train/tr_s_wv1.ndx": [
        "11_1_1:wsj0/si_tr_s/01i/01ic0201.wv1",
        "11_1_1: wsj0/si_tr_s/01i/01ic0202.wv1",
        "11_2_1:wsj0/si_tr_s/401/401c0201.wv1",
    ],
    "13-34.1/wsj1/doc/indices/si_tr_s.ndx": ["13_1_1:wsj1/si_tr_s/460/460c0201.wv1"],
    "13-34.1/wsj1/doc/indices/h1_p0.ndx": ["13_16_1:wsj1/si_dt_20/4k0/4k0c0301.wv1"],
    "13-34.1/wsj1/doc/indices/h2_p0.ndx": ["13_16_1:wsj1/si_dt_05/4k0/4k0c0201.wv1"],
    "11-13.1/wsj0/doc/indices/test/nvp/si_et_20.ndx": ["11_14_1:wsj0/si_et_20/440/440c0401"],
    "11-13.1/wsj0/doc/indices/test/nvp/si_et_05.ndx": ["11_14_1:wsj0/si_et_05/440/440c0201"],
    "13-32.1/wsj1/doc/indices/wsj1/eval/h1_p0.ndx": ["13_32_1:wsj1/si_et_h1/4oa/4oac0201.wv1"],
    "13-32.1/wsj1/doc/indices/wsj1/eval/h1_c1.ndx": ["13_32_1:wsj1/si_et_h1/4oa/4oac0201.wv1"],
    "13-32.1/wsj1/doc/indices/wsj1/eval/h2_p0.ndx": ["13_32_1:wsj1/si_et_h2/4oa/4oac0301.wv1"],
    "13-32.1/wsj1/doc/indices/wsj1/eval/s9_p0.ndx": ["13_33_1:wsj1/si_et_s9/4pa/4pas0101.wv1"],
    "13-32.1/wsj1/doc/indices/wsj1/train/tr_s_wv1.ndx": [
        f"13_1_1:wsj1/si_tr_s/460/460c02{number:02}.wv1" for number in range(1, 7)
    ],
    "13-32.1/wsj1/doc/indices/wsj1/train/tr_l_wv1.ndx": ["13_2_1:wsj1/si_tr_l/470/470c0201.wv1"],
}
TRUE_DISC = {"4oa": "13-33.1", "4pa": "13-32.1"}

# What a .dot file holds, and what Kaldi's rules make of it.
TRANSCRIPTS = {
    "01ic0201": (r"[loud_breath] It isn\'t I\. B\. M\. . ~", "<NOISE> IT ISN'T I. B. M."),
    "01ic0202": (r"[<door_slam] up [tap>] ten \%PERCENT \.POINT", "UP TEN PERCENT POINT"),
    "401c0201": ("never used", "NEVER USED"),
    "460c0201": (r"[ring/] <the> a [/ring] \-\-DASH *rose* \,COMMA", "THE A -DASH *ROSE* ,COMMA"),
    "460c0202": ("chapter one", "CHAPTER ONE"),
    "460c0203": ("[lip_smack] chapter one", "<NOISE> CHAPTER ONE"),
    "460c0204": ("one two three three", "ONE TWO THREE THREE"),
    "460c0205": ("one two three", "ONE TWO THREE"),
    "460c0206": ("chapter one two", "CHAPTER ONE TWO"),
    "470c0201": ("Missus Rachel is surprised", "MISSUS RACHEL IS SURPRISED"),
    "4k0c0301": ("Chapter one", "CHAPTER ONE"),
    "4k0c0201": ("chapter (in)complete- one", "CHAPTER (IN)COMPLETE- ONE"),
    "440c0401": ("[tongue_click] Chapter one", "<NOISE> CHAPTER ONE"),
    "440c0201": ("chapter one", "CHAPTER ONE"),
    "4oac0201": ("chapter one", "CHAPTER ONE"),
    "4oac0301": ("chapter one", "CHAPTER ONE"),
    "4pas0101": ("one two three three", "ONE TWO THREE THREE"),
}
SHORTENED, SHORTEN_FILE = "4pas0101", SHARED_DATA / "sphere/123_1pcle_shn.sph"
WORDS = ["CHAPTER", "IS", "MISSUS", "MR.", "ONE", "RACHEL", "SURPRISED", "THREE", "TWO"]
NEWSPAPER = {
    87: "<p.1>\n<s.1>\nchapter one\n</s>\n<s.2>\nMr. Rachel is surprised. Chapter one two\n</s>\n",
    88: "<s.3>\none two three\n</s>\n" * 40,
    89: "<s.4>\nmissus rachel is surprised\n</s>\n",
}
BASELINE = (
    "A notice stands before the model.\n\\data\\\nngram 1=5\n\n\\1-grams:\n"
    "-99 <s>\n-0.5 </s>\n-1.0 <UNK>\n-0.5 CHAPTER\n-0.6 ONE\n\n\\end\\\n"
)


def unix_compress(text):
    """The format of compress(1), with literals alone. Clearing the table keeps codes at 9 bits."""
    data = text.encode()
    codes = [code for at in range(0, len(data), 247) for code in (*data[at : at + 247], 256)][:-1]
    bits = (np.array(codes)[:, None] >> np.arange(9)) & 1
    return b"\x1f\x9d\x90" + np.packbits(bits.ravel(), bitorder="little").tobytes()


def build(root, data, *, merged=False, upper=False):
    """Write the corpus under `root`, and return its WSJ0 and WSJ1 folders.

    Every utterance is "chapter one", but for one that is shorten-compressed, as on the discs,
    wherever the public data has such a file.
    """
    import soundfile

    speech, rate = soundfile.read(data / "chapter/chapter.flac", 24_000)
    soundfile.write(sphere := io.BytesIO(), speech, rate, "PCM_16", format="NIST")
    files, dots = {}, defaultdict(str)
    for index, lines in INDICES.items():
        files[index] = "\n".join([";; a comment", *lines, ""]).encode()
        for line in lines:
            disc, path = line.replace(" ", "").removesuffix(".wv1").split(":")
            name = path[-8:]
            disc = TRUE_DISC.get(name[:3], "{}-{}.{}".format(*disc.split("_")))
            is_shortened = name == SHORTENED and SHORTEN_FILE.exists()
            audio = SHORTEN_FILE.read_bytes() if is_shortened else sphere.getvalue()
            files[f"{disc}/{path}.wv1"] = audio
    for name, (transcript, _) in TRANSCRIPTS.items():
        folder = "11-10.1/wsj0/transcrp/dots" if name < "45" else "13-34.1/wsj1/trans/wsj1"
        dots[f"{folder}/{name[:3]}/{name[:6]}00.dot"] += f"{transcript} ({name})\n"
    files |= {path: text.encode() for path, text in dots.items()}
    models = "13-32.1/wsj1/doc/lng_modl"
    for year, text in NEWSPAPER.items():
        files[f"{models}/lm_train/np_data/{year}/w{year}_001.z"] = unix_compress(text)
    files[f"{models}/base_lm/tcb20onp.z"] = unix_compress(BASELINE)
    for name in ("wlist20o", "wlist20c"):
        files[f"{models}/vocab/{name}.nvp"] = "\n".join(["## a notice", *WORDS]).encode()

    tops = ("wsj0", "wsj1") if merged else ("LDC93S6B", "LDC94S13B")
    for name, content in files.items():
        name = name.partition("/")[2] if merged else f"{tops[name[1] == '3']}/{name}"
        path = root / (name.upper() if upper else name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return [root / (top.upper() if upper else top) for top in tops]
