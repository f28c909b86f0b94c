"""Running the recipe as a user does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
RUN = CHECKOUT / "recipes/wsj/run.sh"
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def run(*arguments, script=RUN, fails=False, env=ENVIRONMENT, **options):
    command = [script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env, **options)
    assert (done.returncode != 0) == fails and "Traceback" not in done.stderr, done.stderr
    return done


def redone(done):
    """The outputs of the steps that a run carried out."""
    return re.findall(r"^[\d:]{8} .* -o (\S+)$", done.stderr, re.MULTILINE)


def table(work_dir):
    rows = json.loads((work_dir / "exp/results/table.json").read_text())
    return {row["name"]: row for row in rows}


def lattice_settings(data):
    """A configuration for Kaldi lattices, which needs the core alone."""
    lattices = data / "lattices/librispeech"
    settings = {
        "train_text": data / "novels/small.txt.gz",
        "vocab": data / "novels/vocab.txt",
        "dev_lattices": lattices / "dev",
        "test_lattices": lattices / "test",
        "dev_ref": lattices / "dev/ref.txt",
        "test_ref": lattices / "test/ref.txt",
        "words": lattices / "words.txt",
        "old_lm": lattices / "first-pass.arpa.gz",
        "models": "kn",
    }
    return "".join(f'{name}="{value}"\n' for name, value in settings.items())
