"""Joining two models' texts. `|` marks where the first one broke off."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model_layer.overlap import OverlapFilter
from tests.support.stand_in import tokens

TEXTS = [
    "The museum opens at nine. The museum shop, on the left, opens at ten and closes at 5:30.",
    "欢迎来到博物馆，我是小语。这里有三个展厅，一楼是青铜器，二楼是书画。祝你参观愉快！",
    "我们的 API 支持 Python 和 Go, and it's free. **Try it** today: it takes 3.5 minutes!",
    'Steps:\n\n1. Open the app.\n2. Tap "Start" (top left).\n\nThat is all 🙂',
]


def join(said, chunks, **options):
    overlap = OverlapFilter(said, **options)
    return said + "".join(map(overlap.feed, chunks)) + overlap.flush()


@pytest.mark.parametrize(
    ("pieces", "whole"),
    [
        ("It is|Paris.", "It is Paris."),
        ("It is | Paris.", "It is Paris."),
        ("It is Paris.|It lies north.", "It is Paris. It lies north."),
        ("It is Paris.| Paris is large.", "It is Paris. Paris is large."),
        ("I love the Eiffel Tower.|The Eiffel Tower is tall.", None),
        ("It opens at nine.|It opens at ten on Sundays.", None),
        ("The capital of Fra|of France is Paris.", "The capital of France is Paris."),
        ("The capital of Fra|France is Paris.", "The capital of France is Paris."),
        ("Here is an|another idea.", "Here is an another idea."),
        ("I want to| tour the city.", "I want to tour the city."),
        ("It is very|, very old.", "It is very, very old."),
        ("Take 1, 2, 3,|4 and 1,000.", "Take 1, 2, 3, 4 and 1,000."),
        ("It was built in 18|89.", "It was built in 1889."),
        ("It opens at|...at nine.", "It opens at nine."),
        ("It opens at|… nine.", "It opens at nine."),
        ("It opens at|IT OPENS AT nine.", "It opens at nine."),
        ("It opens at|Sure! It opens at nine.", "It opens at nine."),
        ("Hello, Li,|Hello Li, welcome.", "Hello, Li, welcome."),
        ("All is well.|All is well.", "All is well."),
        ("One two three four five|One two three", "One two three four five"),
        (
            "Paris is the capital of France. It lies on the|"
            "Paris is the capital city of France. It sits on the Seine.",
            "Paris is the capital of France. It lies on the Seine.",
        ),
        ("首都是北京。|北京很大。", "首都是北京。北京很大。"),
        ("It opens at nine on Monday, and|it opens at ten on Sunday.", None),
        ("It is|Paris. It is large.", None),
        (
            "我们博物馆有三个展厅，|我们博物馆每天开门。",
            "我们博物馆有三个展厅，我们博物馆每天开门。",
        ),
        ("国家博物馆位|于北京。国家博物馆很大。", "国家博物馆位于北京。国家博物馆很大。"),
        ("It opens at|Sorry about that. As I was saying, it opens at nine.", "It opens at nine."),
        ("The|There are three.", "There are three."),
        ("It costs|$5.", None),
        ("About 50%|of them.", None),
        ('He said "no."|Then he left.', None),
        ("The capital of Fra|nce is Paris.", "The capital of France is Paris."),
        ("It is open|ing at nine.", "It is opening at nine."),
        ("It open|s at nine.", "It opens at nine."),
        ("Come with|us by e-mail.", None),
        ("Send an|e-mail.", None),
        ("It is|essential.", None),
        ("欢迎来到博|博物馆。", "欢迎来到博物馆。"),
        ("好的，谢|谢你。", "好的，谢谢你。"),
        (
            "这里有三个展厅，一楼|好的，这里有三个展厅，一楼是青铜器。",
            "这里有三个展厅，一楼是青铜器。",
        ),
    ],
)
@pytest.mark.parametrize("split", [list, tokens, lambda text: [text]])
def test_joins(pieces, whole, split):
    said, new = pieces.split("|")
    assert join(said, split(new)) == (whole or f"{said} {new}")


def test_a_verbatim_continuation_gets_no_space():
    assert join("The capital of Fra", ["nce."], verbatim=True) == "The capital of France."


@pytest.mark.parametrize("text", TEXTS)
def test_every_cut_with_every_amount_repeated(text):
    words = tokens(text)
    for cut in range(1, len(words)):
        for again in range(cut + 1):
            if again < cut and not any(map(str.isalnum, "".join(words[again:cut]))):
                continue  # "*" and then "*" may be a repeat, or may be bold
            assert join("".join(words[:cut]), words[again:]) == text, (cut, again)


@settings(max_examples=300)
@given(st.sampled_from(TEXTS), st.data())
def test_starting_over_is_exact_at_any_character_in_any_chunks(text, data):
    cut = data.draw(st.integers(4, len(text)))
    edges = sorted(data.draw(st.sets(st.integers(0, len(text)))) | {0, len(text)})
    assert join(text[:cut], [text[a:b] for a, b in itertools.pairwise(edges)]) == text


def test_a_plain_continuation_is_not_held_back():
    assert OverlapFilter("The museum opens at").feed(" nine") == " nine"


@pytest.mark.parametrize(
    "pieces", ["Room 1|1 is open.", "Built in 20|20.", "这是中国|国家博物馆。"]
)
def test_a_verbatim_continuation_may_double_a_digit_or_a_character(pieces):
    said, new = pieces.split("|")
    assert join(said, list(new), verbatim=True) == said + new
