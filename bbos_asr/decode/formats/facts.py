"""Keeps the facts of an `Origin` beside lattices whose format has no place for them.

They stand under the key `recogniser` in a folder's report.json, and in `FILE.report.json` beside
a file that `convert` wrote.
"""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import Weights, read_weights
from bbos_asr.errors import InputError
from bbos_asr.io.result_folder import RECORD

REPORT, WEIGHTS = "report.json", "weights.json"
KEY = "recogniser"
MAX_FRAME_SHIFT = 10.0
KALDI_FRAME_SHIFT = 0.01

_FLAGS = "word_aligned", "open_vocabulary", "may_hide_lm"


def facts_of(origin: Origin) -> dict[str, Any]:
    return {name: value for name, value in asdict(origin).items() if name not in ("format", "path")}


def encode_report(origin: Origin, **others: Any) -> bytes:
    return encode_json(others | {KEY: facts_of(origin)})


def encode_json(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, default=sorted) + "\n").encode()


def report_beside(file: Path | str) -> Path:
    return Path(f"{file}.{REPORT}")


def with_facts(origin: Origin, facts: Any, path: Path | str | None) -> Origin:
    """`origin` with what `facts_of` gave for it, once that has been through JSON."""
    try:
        system = facts["system"] and System(facts["system"])
        weights = facts["weights"] and Weights(**facts["weights"])
        flags: dict[str, Any] = {name: facts[name] and bool(facts[name]) for name in _FLAGS}
        oov = facts.get("oov_defaults") and {n: float(w) for n, w in facts["oov_defaults"].items()}
        stated = replace(origin, system=system, weights=weights, oov_defaults=oov, **flags)
        if origin.format == "slf":  # its times are in seconds
            return stated
        return with_frame_shift(stated, facts["frame_shift"])
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"the facts under `{KEY}` are damaged ({error}). Write these lattices again.", path
        ) from error


def with_frame_shift(origin: Origin, seconds: float | None) -> Origin:
    if seconds is None:
        return origin
    if not 0 < seconds <= MAX_FRAME_SHIFT:
        raise InputError(f"a frame shift is above 0 s, and {MAX_FRAME_SHIFT:g} s at most.")
    return replace(origin, frame_shift=seconds)


def with_bare_weights(origin: Origin, weights: Weights) -> Origin:
    """Release 0.1.0 stored no system. This one gives posteriors the scale that they had there."""
    if origin.system != System.CTC or weights.lm_weight > 1:
        origin = origin.of_system(System.HYBRID if weights.lm_weight >= 1 else System.END_TO_END)
    return replace(origin, weights=weights)


def with_stored_facts(origin: Origin, source: Path) -> Origin:
    """`origin` with whatever the files in or beside `source` say about it."""
    is_folder = source.is_dir()
    folder = source if is_folder else source.parent
    if origin.format == "kaldi":
        origin = with_frame_shift(origin, _kaldi_frame_shift(folder))
    report = report_beside(source)
    if is_folder or source.name in read_json(folder / RECORD, list):
        report = folder / REPORT
    facts = read_json(report, dict).get(KEY)
    if facts is not None:
        origin = with_facts(origin, facts, report)
    if not (is_folder and (folder / WEIGHTS).is_file()):
        return origin
    weights = read_weights(folder / WEIGHTS)
    if facts is None:
        return with_bare_weights(origin, weights)
    return replace(origin, weights=weights.with_columns_of(origin.weights))


def read_json(path: Path, kind: type) -> Any:
    """An empty `kind`, if there is no such file or it is another program's."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return kind()
    return value if isinstance(value, kind) else kind()


def _kaldi_frame_shift(decode_folder: Path) -> float | None:
    """As steps/get_ctm.sh finds it: in the model's folder, which holds the decode folder."""
    model_folder = decode_folder.absolute().parent
    for name, unit in (("frame_shift", 1.0), ("frame_subsampling_factor", KALDI_FRAME_SHIFT)):
        if (path := model_folder / name).is_file():
            try:
                return unit * float(path.read_bytes())
            except ValueError:
                raise InputError("expected one number.", path) from None
    return KALDI_FRAME_SHIFT if (model_folder / "final.mdl").is_file() else None
