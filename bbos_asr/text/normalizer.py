"""Deciding whether a text is put into spoken form for a model, and into which."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from bbos_asr.errors import InputError
from bbos_asr.text.prose import Case, is_formatted, is_punctuated, letter_case

if TYPE_CHECKING:
    from bbos_asr.text.spoken import SpokenForm

Normalize = Literal["auto", "none"]


@dataclass(frozen=True)
class Normalizer:
    """Formatted prose is put into spoken form, and plain text is taken as it is.

    Attributes:
        normalize: With `none`, all text is taken as it is.
        words: The model's vocabulary, if it has one yet. Prose follows its case and spelling. If
            the words are punctuated, the model is one of written text, and prose stays as it is.
        case: The letter case to use without `words`.
    """

    normalize: Normalize = "auto"
    words: Collection[str] = ()
    case: Case | None = None

    def __post_init__(self) -> None:
        if self.normalize not in ("auto", "none"):
            raise InputError(f"`normalize` is 'auto' or 'none', not {self.normalize!r}.")

    def form_for(self, sample: Sequence[str]) -> SpokenForm | None:
        """The form for a text that has these lines, or None if it is to stay as it is."""
        return self.form_for_prose(sample) if is_formatted(sample) else None

    def form_for_prose(self, sample: Sequence[str]) -> SpokenForm | None:
        """`form_for`, for lines that are already known to be formatted."""
        if self.normalize == "none" or is_punctuated(self.words):
            return None
        from bbos_asr.text.normalizing import spoken_form_for  # plain text needs no libraries

        return spoken_form_for(sample, letter_case(self.words) or self.case, self.words)

    def apply(self, lines: Iterable[str], name: object) -> Iterator[str]:
        """The sentences of a text, in spoken form if it is prose. `name` is for the log."""
        from bbos_asr.text.normalizing import announce, sampled, spoken_sentences

        with sampled(lines) as (sample, sentences):
            if form := self.form_for(sample):
                announce(name, form)
                sentences = spoken_sentences(sentences, sample, form)
            yield from sentences
