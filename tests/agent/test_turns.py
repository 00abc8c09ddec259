"""What counts as a turn, and as an interruption. The transcripts are model-written."""

import asyncio
from types import SimpleNamespace

import pytest

from agent import phrases
from agent.prompt import reply_language
from agent.speech.transcripts import tidied
from agent.turns.floor import Floor
from agent.turns.silence import SilenceWatch
from agent.turns.wording import completeness
from model_layer import Message
from tests.support.fakes import now

TRANSCRIPTS = {
    "complete": [
        "Hello, please introduce yourself.",
        "I'd like to reserve two seats for Friday.",
        "帮我订一张下周三去深圳的机票。",
        "你好，介绍一下你自己。",
        "讲个故事吧",
        "What is the capital of France?",
        "Hi. When do you close today?",
        "what time do you open",
        "What is 2 plus 2?",
        "请问明天上海的天气怎么样？",
        "你们几点开门",
        "可以带狗吗。",
        "I have two kids, do they need tickets?",
        "Um, isn't it closed?",
        "What's it made of?",
        "Who built it in 1850?",
        "能不能带狗？",
        "有没有停车场？",
        "你叫什么名字。",
        "Where are you from?",
        "What can I bring?",
        "請問幾點開門",
    ],
    "unfinished": [
        "I would like to book a.",
        "What is the capital of?",
        "Can you tell me?",
        "Please book a table for.",
        "My number is 138.",
        "It is five five five.",
        "Book for two.",
        "Hello,",
        "我想。",
        "帮我订一张",
        "我的电话是幺三八。",
        "我要去。",
        "Can I get?",
        "Do you have any?",
        "Can you tell me where?",
        "What time does the museum?",
        "Can you call me on 138?",
        "My number is twenty.",
        "你能不能？",
        "就是那个什么",
        "我叫。",
        "幫我訂一張",
    ],
    "unknown": [
        "Please book a table.",
        "I was here on Friday.",
        "帮我把深圳的机票。",
        "帮我订一张下周三去深圳的机。",
        "What is the capital.",
        "What is the price for?",
        "Really?",
        "When I was there last year",
        "我还没有",
        "我不知道什么",
        "好的。",
    ],
}


@pytest.mark.parametrize(
    ("text", "kind"), [(text, kind) for kind, texts in TRANSCRIPTS.items() for text in texts]
)
def test_completeness(text, kind):
    assert completeness(text) == kind


@pytest.mark.parametrize(
    ("written", "script", "text"),
    [
        ("請問幾點開門？", "simplified", "请问几点开门？"),
        ("请问几点开门？", "traditional", "請問幾點開門？"),
        ("为什么在里面吃？", "traditional", "為什麼在裡面吃？"),
        ("What is 3*4*5?", "simplified", "What is 3*4*5?"),
        ("字幕由谁制作？", "simplified", "字幕由谁制作？"),
        ("[music] Thank you.", "simplified", "Thank you."),
        *(
            (noise, "simplified", "")
            for noise in (
                " you",
                "...",
                "(coughs)",
                "Thanks for watching!",
                "謝謝觀看",
                "谢谢观看，下次再见",
                "Thank you so much for watching!",
                "(music) (applause)",
                "you you you",
                "啊" * 60,
                "ding, Jade, 鼎",
            )
        ),
    ],
)
def test_transcripts_take_the_projects_script_and_noise_is_dropped(written, script, text):
    assert (
        tidied(written, SimpleNamespace(script=script, vocabulary=("ding", "jade", "鼎"))) == text
    )


@pytest.mark.parametrize(
    ("said", "language"),
    [
        (["你好", "What time is it?"], "en"),
        (["Hello there", "这个 API 怎么用？"], "zh"),
        (["你好", "OK"], "zh"),
        (["Hello there", "嗯"], "en"),
        (["你好", "Wang Li."], "zh"),
        (["你好", "A123"], "zh"),
        (["你好", "English Please"], "en"),
        (["你好", "a.b@example.com"], "zh"),
        (["Tell me about 云灯博物馆"], "en"),
        (["What is “我想要这个”?"], "en"),
        (["Cloud Lantern Museum 在哪"], "zh"),
        (["看 https://a.example/some/long/path"], "zh"),
        (["你好", "138 0013"], "zh"),
        (["你好 [picture: a red door with a brass lion; 9 bytes, sha256 ab]"], "zh"),
    ],
)
def test_the_language_follows_the_visitor(said, language):
    assert reply_language(SimpleNamespace(language=None), [*map(Message.user, said)]) == language


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("after", "heard", "is_for_agent"),
    [
        (1, "Okay.", False),
        (1, "嗯，好的。", False),
        (1, "the bus stop is by the gate", False),
        (1, "公交站在门", False),
        (1, "你好对", False),
        *((1, text, False) for text in ("That makes sense.", "沒錯", "好的好的好的好的", "懂了")),
        *((1, text, True) for text in ("Huh?", "啊？", "是谁啊", "好贵啊", "哦对了")),
        (1, "嗯，不好", True),
        (1, "你好", True),
        (1, "Stop.", True),
        (1, "停", True),
        (1, "Okay, but which gate?", True),
        (1, "The bus stop is by the gate, wait.", True),
        (9.5, "Okay.", True),
        (9.5, "Coffee.", True),
        (9.5, "would you like tea or coffee", False),
    ],
)
async def test_what_is_said_over_the_agent(after, heard, is_for_agent):
    floor = Floor()
    floor.agent_is_replying = lambda: True
    floor.note_clause(
        "The bus stop is by the gate. 公交站在门口。Would you like tea or coffee?", 10
    )
    floor.note_audible(True)
    await asyncio.sleep(after)
    assert floor.is_for_agent(heard, floor.visitor_began()) is is_for_agent


async def test_said_into_silence_an_okay_is_a_turn():
    floor = Floor()
    assert floor.is_for_agent("Okay.", floor.visitor_began())


@pytest.mark.looptime
async def test_a_silent_visitor_gets_a_check_in_and_then_a_goodbye():
    said = []

    async def say(phrase):
        said.append((round(now()), phrase))

    watch = SilenceWatch(lambda: 50 < now() < 100.5, say)
    asyncio.get_running_loop().call_later(40, watch.note_visitor)
    await watch.until_abandoned(30)
    assert said == [(30, phrases.CHECK_IN), (130, phrases.CHECK_IN), (160, phrases.GOODBYE)]


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("said", "wait", "heard", "is_for_agent"),
    [
        ("你想订周六下午还是周日上午？", 3.3, "周六下午", True),
        ("你想订周六下午还是周日上午？", 3.3, "周日上午", True),
        ("Is the tour on Saturday or on Sunday?", 3.3, "The tour on Saturday.", True),
        ("Shall I book it? 😊", 2.5, "Yes.", True),
        ("Shall I book it? It is free.", 1.5, "Yes.", True),
        ("The Whale Lantern hangs in the hall, over the long stairs.", 2.9, "Whale Lantern?", True),
        ("Is the tour on Saturday or on Sunday?", 2, "Saturday or on Sunday?", False),
        ("The Whale Lantern hangs in the hall, over the stairs.", 0.6, "Whale Lantern.", False),
    ],
)
async def test_an_answer_may_repeat_the_agents_words(said, wait, heard, is_for_agent):
    floor = Floor()
    floor.agent_is_replying = lambda: wait < 3
    floor.note_clause(said, 3)
    floor.note_audible(True)
    await asyncio.sleep(min(wait, 3))
    floor.note_audible(wait < 3)
    await asyncio.sleep(wait - 3)
    assert floor.is_for_agent(heard, floor.visitor_began()) == is_for_agent
