from types import SimpleNamespace

import pytest

from agent.conversation.reply_language import ReplyLanguage, reply_language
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
    assert chosen(said).code == language


def chosen(said, languages=("en", "zh")):
    project = SimpleNamespace(language=None, languages=languages, script="simplified")
    history = [each if isinstance(each, Message) else Message.user(each) for each in said]
    return reply_language(project, history)


@pytest.mark.parametrize(
    ("said", "code"),
    [
        (["朝食は何時からですか？"], "ja"),
        (["Hello there", "¿A qué hora es el desayuno?"], "es"),
        (["Hello there", "Hola"], "en"),
        (["안녕하세요"], "ko"),
        (["朝食は何時？"], "ja"),
        (["Please answer in Japanese"], "en"),
        (["Say it in Spanish again"], "en"),
        (["Reply in simplified Chinese"], "en"),
        (["请用English回答"], "zh"),
        (["请用英文回答", "还是说中文吧"], "zh"),
        (["Responde en inglés, por favor"], "es"),
        (["日本語でお願いします"], "ja"),
    ],
)
def test_no_order_is_given_for_another_language_or_a_request(said, code):
    assert chosen(said) == ReplyLanguage(code, order="")


@pytest.mark.parametrize(
    ("said", "order"),
    [
        (["Is there a Japanese restaurant near French Street?"], "Reply in English."),
        (["What does ありがとう mean?"], "Reply in English."),
        (["Saturday"], "Reply in English."),
        (["早餐几点"], "请用中文回答。"),
        (["这里收藏文物吗，有日语讲解吗"], "请用中文回答。"),
        (["奈雪の茶在哪里"], "请用中文回答。"),
        (["Hola"], "Reply in Spanish."),
        (["Quiero una mesa para dos", "OK"], "Reply in Spanish."),
        (["朝食は何時からですか？", "東京駅"], "Reply in Japanese."),
    ],
)
def test_a_projects_own_languages_are_ordered(said, order):
    assert chosen(said, ("en", "zh", "es", "ja")).order == order


@pytest.mark.parametrize(
    ("request_", "reply", "code"),
    [
        ("Can you speak French?", "Oui, bien sûr. Comment puis-je vous aider ?", "fr"),
        ("Is the tour in French?", "Yes, on Mondays.", "en"),
        ("I don't speak Chinese", "No problem.", "en"),
        ("Please answer in Japanese", "はい、わかりました。", "ja"),
    ],
)
def test_the_voice_changes_language_only_if_the_model_did(request_, reply, code):
    said = [request_, Message.assistant(reply), "What time is breakfast?"]
    assert chosen(said) == ReplyLanguage(code, order="")


def test_chinese_is_not_taken_for_a_listed_japanese():
    assert chosen(["请问早餐几点开始"], ("en", "ja")) == ReplyLanguage("zh", order="")
