"""What ./run.sh installs on each kind of machine. Stand-ins play Python, pip and the system."""

import os
import shutil

import pytest

from tests.recipe.running import CHECKOUT, run

# It reports its release and the versions in `installed`, and records what pip is asked to install.
PYTHON = r"""#!/bin/bash
case "$1 $2 $3" in
  *version_info*) [[ RELEASE > 3.10 ]] && echo RELEASE ;;
  *importlib.metadata*) sed -n "s/^$3==//p" installed ;;
  "-m venv "*) mkdir -p .venv/bin && for n in python pip bbos-asr; do cp "$0" .venv/bin/$n; done ;;
  "-m pip install") echo "${*:4}" >>asked ;;
  "-m pip list") cat installed ;;
esac
"""


class Machine:
    def __init__(self, folder, system="Linux x86_64", releases=("3.11",), installed=""):
        self.folder = folder
        shutil.copytree(CHECKOUT / "local", folder / "local")
        for name in ("pyproject.toml", "run.sh"):
            shutil.copy(CHECKOUT / name, folder)
        (folder / "installed").write_text(installed)
        self.program("local/try_commands.sh", "#!/bin/sh\ntouch compiled\n")
        kernel = system.split()[0]
        self.program("bin/uname", f'#!/bin/sh\n[ $1 = -s ] && echo {kernel} || echo "{system}"\n')
        for name in ("python3.11", "python3.12", "python3.13", "python3", "python"):
            self.program(f"bin/{name}", PYTHON.replace("RELEASE", "3.10"))
        for release in releases:
            for name in (f"python{release}", "python3"):
                self.program(f"bin/{name}", PYTHON.replace("RELEASE", release))

    def program(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def run(self, script, *arguments, fails=False, **variables):
        environment = {"PATH": f"{self.folder}/bin:{os.environ['PATH']}", **variables}
        return run(*arguments, script=self.folder / script, env=environment, fails=fails)

    def set_up(self, *parts, **options):
        """What set-up says, and what it asks pip to install."""
        (self.folder / "asked").write_text("")
        done = self.run("local/setup_env.sh", *parts, **options)
        return done.stderr, (self.folder / "asked").read_text()


def test_python_311_on_x86_linux_is_preferred_and_gets_k2(tmp_path):
    said, asked = Machine(tmp_path, releases=["3.11", "3.13"]).set_up()
    assert "requirements-torch1.txt --editable .[annotate,ontology,audio,neural,demo]\n" in asked
    assert "requirements-k2.txt" in asked and "Python 3.11" in said
    assert (tmp_path / "compiled").exists()


@pytest.mark.parametrize(
    ("system", "release", "pinned"),
    [
        ("Linux x86_64", "3.12", True),
        ("Linux x86_64", "3.13", True),
        ("Linux aarch64", "3.11", True),
        ("Linux x86_64", "3.14", False),
        ("Darwin arm64", "3.11", False),
    ],
)
def test_other_machines_get_the_native_engine(tmp_path, system, release, pinned):
    machine = Machine(tmp_path, system, [release])
    said, asked = machine.set_up()
    assert "native engine" in said and "k2" not in asked and "torch1" not in asked
    assert ("requirements-torch2.txt" in asked) == pinned
    said, asked = machine.set_up("k2", fails=True)
    assert "needs Python 3.11 on x86-64 Linux" in said and not asked


def test_parts_are_installed_when_first_needed_and_kept(tmp_path):
    machine = Machine(tmp_path)
    [core] = machine.set_up("core")[1].splitlines()
    assert core.endswith("--editable .")
    assert machine.set_up("test")[1].endswith("--editable .[test]\n")
    assert machine.set_up("ontology")[1].endswith("--editable .[ontology,test]\n")
    assert machine.set_up("core", "test") == ("", "")
    (tmp_path / "local/requirements.txt").write_text("click==8.2.0\n")
    assert machine.set_up("core")[1].endswith("--editable .[ontology,test]\n")
    assert "no part tset" in machine.set_up("tset", fails=True)[0]


def test_a_failed_set_up_is_done_again(tmp_path):
    machine = Machine(tmp_path)
    machine.program("local/try_commands.sh", "#!/bin/sh\nexit 1\n")
    assert all(machine.set_up("core", fails=True)[1] for _ in range(2))


def test_the_users_own_torch_and_k2_are_kept(tmp_path):
    own = "torch==2.9.0+cu128\nk2==1.24.4\n"
    said, asked = Machine(tmp_path, installed=own).set_up()
    [line] = asked.splitlines()
    pins = tmp_path / line.split("--constraint ")[1].split()[0]
    assert pins.read_text() == own and "k2" not in line and "native" not in said


def test_a_named_python_is_used_or_refused(tmp_path):
    machine = Machine(tmp_path, releases=["3.11", "3.13"])
    assert "not Python 3.11 or later" in machine.set_up(PYTHON="python3.12", fails=True)[0]
    assert "with Python 3.13" in machine.set_up(PYTHON="python3.13")[0]
    assert "Delete .venv" in machine.set_up(PYTHON="python3.11", fails=True)[0]


def test_an_old_python_gets_one_error(tmp_path):
    said, _ = Machine(tmp_path, releases=[]).set_up(fails=True)
    assert said.count("Error: ") == 1 and "needs Python 3.11 or later" in said


def test_macos_takes_gnus_tools_from_homebrew(tmp_path):
    machine = Machine(tmp_path, "Darwin arm64")
    machine.program("bin/brew", "#!/bin/sh\nexit 1\n")
    assert "brew install bash coreutils" in machine.run("run.sh", fails=True).stderr
    machine.program("bin/brew", f"#!/bin/sh\necho '{tmp_path}/brew'\n")
    machine.program("brew/opt/gnu-sed/libexec/gnubin/sed", "#!/bin/sh\necho from Homebrew\n")
    machine.program("recipes/wsj/run.sh", "#!/bin/sh\nsed\n")
    assert machine.run("run.sh").stdout == "from Homebrew\n"
