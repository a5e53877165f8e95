import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse.core.rules.novelty import News, Said
from loopfuse.core.rules.phrases import phrases_of


def news_in_last(*texts):
    said = Said()
    return [said.absorb(phrases_of(text))[0] for text in texts][-1]


@given(st.text(max_size=3000))
def test_a_repeat_is_never_news(text):
    assert news_in_last(text, text) is News.NONE


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("👍", "🎉✅"),
        (":tada:", ":+1::skin-tone-2: :white_check_mark:"),
        ("⏳ 3/20", "⏳ 4/20"),
        ("Thank you so much!", "THANK YOU so much"),
        ("Ticket 4101 opened.", "Ticket 4102 opened."),
        ("Error a81f9c2e-77aa-4c1b", "Error 0be3d915-19fe-4d02"),
        ("第3次重试失败，请稍后再试。", "第4次重试失败，请稍后再试。"),
        ("Ошибка №١٢, повторите позже.", "ошибка №٣٤, повторите позже"),
        ("The build is green and the docs are out.", "<relay> *The build is green and the docs are out*"),
    ],
)
def test_what_says_nothing_new(before, after):
    assert news_in_last(before, after) is News.NONE


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("e4", "Nf3"),
        ("I play e4. Your move.", "I play Nf3. Your move."),
        ("50", "25"),
        ("Fix the lint errors.", "Rename the config module."),
        ('{"step":1,"task":"parse the header"}', '{"step":2,"task":"write tests for every empty field"}'),
        ("请先修复登录页面的错误。", "然后为数据库迁移编写测试。"),
        ("x y " * 5000, "x y " * 5000 + "Now please split the server module in two."),
    ],
    ids=range(7),
)
def test_what_says_something_new(before, after):
    assert news_in_last(before, after) is not News.NONE
