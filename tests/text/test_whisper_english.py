from hypothesis import given, settings
from hypothesis import strategies as st
from whisper_normalizer.english import EnglishTextNormalizer

from bbos_asr.text.whisper_english import english_normalizer

LIBRARY, OURS = EnglishTextNormalizer(), english_normalizer()
NUMBER_WORDS = "minus point and a half double oh one five twenty hundred dollars per cent percent"
TOKENS = st.one_of(
    st.sampled_from([*NUMBER_WORDS.split(), "cat", "été", "7", "1.5", "-3", "$2", "3rd", "x", "½"]),
    st.sampled_from(sorted(LIBRARY.standardize_numbers.words)),
    st.sampled_from([pattern.replace(r"\b", "") for pattern in LIBRARY.replacers]),
)


def outcome(normalizer, text):
    try:
        return normalizer(text)
    except (AssertionError, ValueError) as error:
        return type(error)


@settings(max_examples=500)
@given(st.lists(st.tuples(TOKENS, st.sampled_from([" ", " ", " ", "", ". ", "-"])), max_size=12))
def test_it_gives_what_the_library_gives(pieces):
    text = "".join(token + gap for token, gap in pieces)
    assert outcome(OURS, text) == outcome(LIBRARY, text)
