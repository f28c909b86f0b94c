"""Output is written in a hidden folder, and moved into place once it is whole."""

from __future__ import annotations

import errno
import fcntl
import glob
import os
import secrets
import shutil
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from bbos_asr.errors import BbosError, InputError

_SCRATCH, _UNFINISHED = ".partial-", ".unfinished"


@contextmanager
def scratch_folder(parent: Path, label: str, output: str | os.PathLike[str]) -> Iterator[Path]:
    """A hidden folder in `parent`, for work on `output`, that is removed afterwards.

    It is locked while in use, so one with the same label that is not was left by a killed process.
    """
    label = label[-50:]  # at most 200 bytes
    home = parent / f"{_SCRATCH}{secrets.token_hex(4)}-{label}"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        for other in parent.glob(f"{_SCRATCH}????????-{glob.escape(label)}"):
            with suppress(OSError):
                with (other / "lock").open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(other)
        for folder in (home, home / "new"):
            folder.mkdir(0o700)
        with (home / "claim").open("wb") as lock:
            with suppress(OSError):  # where nothing can be locked, nothing counts as left behind
                fcntl.flock(lock, fcntl.LOCK_EX)
                (home / "claim").rename(home / "lock")
            yield home / "new"
    except OSError as error:
        is_ours = Path(os.fsdecode(error.filename or home)).is_relative_to(home)
        is_outermost = not any(part.startswith(_SCRATCH) for part in parent.parts)
        if is_ours and is_outermost and error.errno not in (errno.EPIPE, errno.ENOMEM):
            raise BbosError(f"{output}: cannot write: {error.strerror or error}.") from error
        raise
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _move_in(scratch: Path, folder: Path, names: Sequence[str]) -> None:
    """Remove the files with these names from `folder`, and move in those that `scratch` has.

    Old and new files never stand together, and the last name is there only if all the others are.
    """
    new = [name for name in names if (scratch / name).exists()]
    for name in new:  # what may fail comes before anything is lost
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (folder / name).is_dir():
            raise InputError("a folder is in the way of this file. Move it.", folder / name)
    (folder / _UNFINISHED).touch()
    for name in reversed(names):
        (folder / name).unlink(missing_ok=True)
    for name in new:
        (scratch / name).replace(folder / name)
    (folder / _UNFINISHED).unlink()


def check_finished(folder: Path) -> None:
    """Refuse a folder whose writer was killed midway, since a part would pass for all."""
    if (folder / _UNFINISHED).exists():
        raise InputError("the command that writes this folder did not end. Run it again.", folder)


@contextmanager
def staged_folder(
    folder: str | os.PathLike[str], names_to_replace: Callable[[Path], Sequence[str]]
) -> Iterator[Path]:
    """Give a scratch folder, whose files move into `folder` only if the block succeeds.

    `names_to_replace` gets the scratch folder once no other run can change `folder`. It returns
    the files to move in, in order, together with any old ones to remove.
    """
    is_new = not Path(folder).exists()
    try:
        with scratch_folder(Path(folder), "files", folder) as scratch:
            yield scratch
            with _alone_in(Path(folder)):
                _move_in(scratch, Path(folder), names_to_replace(scratch))
    finally:
        if is_new:
            with suppress(OSError):
                Path(folder).rmdir()  # only if it is empty


def write_together(
    folder: str | os.PathLike[str], *, last: Sequence[str] = (), stale: Sequence[str] = ()
) -> AbstractContextManager[Path]:
    """A `staged_folder` whose files replace any of the same names.

    `last` has the patterns of files that come after the others, and `stale` of old ones to remove.
    """

    def names_to_replace(scratch: Path) -> list[str]:
        paths = {path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()}
        paths |= {path.relative_to(folder) for each in stale for path in Path(folder).glob(each)}
        ordered = sorted(paths, key=lambda path: [path.match(each) for each in reversed(last)])
        return list(map(str, ordered))

    return staged_folder(folder, names_to_replace)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Change a folder while no other run does, and to the end even if a signal comes."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # not every network file system can lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with _signals_held():
            yield
    finally:
        os.close(descriptor)


@contextmanager
def _signals_held() -> Iterator[None]:
    with ExitStack() as stack:
        postponed = stack.enter_context(ExitStack())
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            with suppress(ValueError):  # only the main thread has handlers, and is interrupted
                if (handler := signal.getsignal(ending)) is not None:
                    signal.signal(ending, lambda n, _: postponed.callback(signal.raise_signal, n))
                    stack.callback(signal.signal, ending, handler)
        yield
