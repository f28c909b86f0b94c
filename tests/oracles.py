"""Where the peers' programs are, for the tests and the benchmarks."""

import os
import shutil

from bbos_asr.io.files import cache_dir

_ROOT = cache_dir() / "oracles"
FOLDERS = [
    _ROOT / "kenlm/build/bin",
    _ROOT / "kaldi/bin",
    _ROOT / "opengrm/bin",
    "/usr/lib/sctk/bin",
    "/usr/lib/irstlm/bin",
]
SEARCH_PATH = os.pathsep.join([*map(str, FOLDERS), os.environ.get("PATH", "")])


def find_program(name):
    return shutil.which(name, path=SEARCH_PATH)
