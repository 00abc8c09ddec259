import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def phonemize():
    from agent.local.engines.mandarin import phonemize  # Needs the extra.

    return phonemize


def test_writes_tones_and_punctuation_in_kokoros_symbols(phonemize):
    assert phonemize("你好，中国！") == "ni↓xau↓, ꭧʊ→ŋkwo↗!"
