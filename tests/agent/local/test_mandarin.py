import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def phonemize():
    from agent.local.engines.mandarin import phonemize  # Needs the extra.

    return phonemize


def test_writes_tones_and_punctuation_in_kokoros_symbols(phonemize):
    assert phonemize("你好，中国！") == "ni↓xau↓, ꭧʊ→ŋkwo↗!"


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("涨了3.5%", "涨了百分之三点五"),
        ("共¥1,200", "共一千二百元"),
        ("气温-3℃", "气温零下三度"),
        ("14:30或9:00", "十四点三十分或九点"),
        ("电话13800138000", "电话一三八零零一三八零零零"),
        ("用GPT-4", "用GPT四"),
        ("2025年3月5日", "二零二五年三月五日"),
    ],
)
def test_reads_numbers_as_a_person_would(phonemize, written, spoken):
    assert phonemize(written) == phonemize(spoken)
