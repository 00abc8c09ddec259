from types import SimpleNamespace

import pytest

from agent.conversation.assistant import reply_language
from model_layer import Message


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
