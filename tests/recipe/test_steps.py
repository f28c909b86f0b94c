"""What the recipe redoes, and how it meets kills, rivals and bad settings."""

import os
import signal
import subprocess

import pytest

from tests.recipe.running import ENVIRONMENT, RUN, redone, run, table

LISTS = "utterance\tscore\ttext\nu1\t-1.0\tA C\nu1\t-1.1\tA B\nu2\t-1.0\tB A\nu2\t-3.0\tB B\n"
SETTINGS = """\
# N-best lists that no LM has touched
train_text="my text $HOME.txt"
dev_lattices=lists.tsv   # relative to where the recipe is run
test_lattices=lists.tsv
dev_ref=ref
test_ref=ref
models=wb
engine=native
work_dir=work
""".replace("$HOME", r"\$HOME")
OPTIONS = ["--config", "my.conf"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my text $HOME.txt").write_text("A B\nA B\nB A\nC\n")
    (tmp_path / "lists.tsv").write_text(LISTS)
    (tmp_path / "ref").write_text("u1 A B\nu2 B A\n")
    (tmp_path / "my.conf").write_text("\ufeff" + SETTINGS.replace("\n", "\r\n"), newline="")
    return tmp_path


def test_a_rerun_redoes_only_what_is_outdated(folder):
    first = run(*OPTIONS, cwd=folder)
    assert [row["wer"] for row in table(folder / "work").values()] == [25, 0, 0]

    (folder / "my text $HOME.txt").touch()
    again = run(*OPTIONS, "--nj", 1, "--results", "a page.md", cwd=folder)
    page = (folder / "a page.md").read_text()
    assert "./run.sh --config my.conf --nj 1 --results 'a page.md'\n" in page
    assert page.endswith((folder / "work/exp/results/table.md").read_text())
    assert redone(again) == [] and again.stdout == first.stdout

    (folder / "work/exp/wb/G.fst").write_bytes(b"")
    assert redone(run(*OPTIONS, cwd=folder)) == ["exp/wb/G.fst"]

    changed = run(*OPTIONS, "--wb-options=--order 2", "--stop-stage", 3, cwd=folder)
    assert redone(changed) == ["exp/wb/model.lm"] and changed.stdout == ""

    (folder / "ref").write_text("u1 A B\nu2 B B\n")
    later = run(*OPTIONS, "--stop-stage", 1, cwd=folder)
    assert redone(later) == [f"data/own/lm/{part}.txt" for part in ("dev", "test", "train")]


def test_one_set_is_cross_validated_and_its_model_deployed(folder, bbos):
    one_set = ["--dev-lattices", "", "--dev-ref", "", "--results", "page.md"]
    done = run(*OPTIONS, *one_set, cwd=folder)
    assert "--tune " not in done.stderr and "data/own/lm/dev.txt" not in done.stderr
    assert "weights are cross-validated" in (folder / "page.md").read_text()
    deployed = folder / "work/exp/deploy"
    assert (deployed / "command.txt").read_text() == (
        "bbos-asr rescore INPUT --lm model.lm --weights weights.json -o OUT\n"
    )
    model = ["--lm", deployed / "model.lm", "--weights", deployed / "weights.json"]
    bbos("rescore", folder / "lists.tsv", *model, "-o", folder / "out")
    assert (folder / "out/hyp.txt").read_text() == (folder / "ref").read_text()


def test_prose_is_trained_on_in_the_case_of_the_references(folder):
    (folder / "my text $HOME.txt").write_text("A b! A, b?\nB a!\nC\n")
    (folder / "ref").write_text("u1 a b\nu2 b a\n")
    run(*OPTIONS, "--stop-stage", 1, cwd=folder)
    assert (folder / "work/data/own/lm/train.txt").read_text() == "a b\na b\nb a\nc\n"
    assert (folder / "work/data/own/lm/vocab.txt").read_text() == "a\nb\nc\n"


def with_stand_in(folder, script):
    """An environment in which `bbos-asr` is this script."""
    (folder / "bin").mkdir()
    (folder / "bin/bbos-asr").write_text(f"#!/bin/bash\n{script}\n")
    (folder / "bin/bbos-asr").chmod(0o755)
    return ENVIRONMENT | {"PATH": f"{folder}/bin:{ENVIRONMENT['PATH']}"}


def test_a_killed_step_is_redone_and_a_rival_run_is_refused(folder):
    # This stand-in leaves half a model where the whole one belongs, and then hangs.
    stalling = with_stand_in(
        folder,
        'PATH=${PATH#*:}\n[[ $1 == train ]] || exec bbos-asr "$@"\n'
        'mkdir -p exp/wb; echo half >"${!#}"; echo hanging; exec sleep 600',
    )
    options = {"cwd": folder, "env": stalling, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([RUN, *OPTIONS], **options) as process:
        try:
            assert b"hanging\n" in process.stderr
            assert "another run is working" in run(*OPTIONS, cwd=folder, fails=True).stderr
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
    assert redone(run(*OPTIONS, "--stop-stage", 3, cwd=folder)) == ["exp/wb/model.lm"]


@pytest.mark.parametrize("ending", ["TERM", "INT"])
def test_an_ended_run_outlasts_its_step(folder, ending):
    tidying = f"trap 'sleep 0.2; touch tidy; exit 1' {ending}; kill -{ending} 0"
    done = subprocess.run(
        [RUN, *OPTIONS],
        cwd=folder,
        env=with_stand_in(folder, f"[[ $1 == --version ]] && exit; {tidying}"),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert done.returncode != 0 and (folder / "work/tidy").exists()


def test_a_step_that_the_system_kills_names_memory(folder):
    dying = with_stand_in(folder, "[[ $1 == --version ]] || kill -KILL $$")
    assert "lack of memory" in run(*OPTIONS, cwd=folder, env=dying, fails=True).stderr


def test_a_failed_step_stops_the_run_and_names_its_log(folder):
    (folder / "ref").write_bytes(b"\xff\xfe")
    done = run(*OPTIONS, cwd=folder, fails=True)
    assert redone(done) == ["data/own/lm/dev.txt"]
    log = folder / "work/exp/log/data_own_lm_dev.txt.log"
    assert str(log) in done.stderr and "not UTF-8" in log.read_text()


@pytest.mark.parametrize(
    ("arguments", "extra_line", "message"),
    [
        (["--stge", 3], "", "unknown option --stge"),
        (["--stage"], "", "--stage needs a value"),
        (["--stage", "x[$(touch ran)]"], "", "stage must be a whole number"),
        (["--models", "kn lstm"], "", "there is no model 'lstm'"),
        (["--engine", "cuda"], "", "engine must be"),
        (["--config", "absent"], "", "there is no configuration absent"),
        (["--config", "wsj-bbos-paper"], "", "needs --wsj0"),
        (["--vocab", "absent"], "", "vocab is absent, which does not exist"),
        (["--wsj0", "."], "", "not both"),
        (["--dev-ref", ""], "", "give dev_data and test_data"),
        (["--test-lattices", ""], "", "needs test_lattices too"),
        (["--dev-lattices", ""], "", "needs dev_lattices too"),
        (["--test-ref", ""], "", "give test_data, or test_lattices with test_ref"),
        (["--dev-lattices", "", "--dev-ref", ""], "sweep=true", "the sweep needs a dev set"),
        (["--hold-out", "true"], "dev_text=ref", "either dev_text or hold_out"),
        (["--acoustic-model", "pocketsphinx"], "", "Leave out acoustic_model"),
        (["--device", "cuda"], "", "device is for a CTC model"),
        (["--deploy", "best"], "", "not among the models"),
        (["--controls", "true"], "", "the controls are those of bbos"),
        ([], "modles=kn", "my.conf:10: expected setting=value"),
        ([], "models = kn", "my.conf:10: expected setting=value"),
        ([], "models=wb kn", "my.conf:10: put the value in double quotes"),
    ],
)
def test_bad_settings_are_refused_before_any_work(folder, arguments, extra_line, message):
    (folder / "my.conf").write_text(SETTINGS + extra_line)
    assert message in run(*OPTIONS, *arguments, cwd=folder, fails=True).stderr
    assert not (folder / "work").exists() and not (folder / "ran").exists()


def test_init_keeps_the_users_edits(bbos, tmp_path):
    bbos("init", tmp_path)
    assert "--stop-stage" in run("--help", script=tmp_path / "run.sh").stdout
    (tmp_path / "conf/quick.conf").write_text("models=kn\n")
    assert "would be overwritten" in bbos("init", tmp_path, fails=True).stderr
    assert (tmp_path / "conf/quick.conf").read_text() == "models=kn\n"
