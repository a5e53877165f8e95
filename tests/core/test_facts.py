import pytest

from tests.support.messages import START, bot


@pytest.mark.parametrize("flag", ["sender_is_bot", "mentioned", "is_direct", "is_edit"])
@pytest.mark.parametrize("value", ["false", 0, 1, None])
def test_a_flag_must_be_a_boolean(flag, value):
    with pytest.raises(TypeError, match=f"{flag} must be True or False"):
        bot(**{flag: value})


@pytest.mark.parametrize("timestamp", [START * 1000, int(START) * 1000, float("nan"), float("inf"), -1.0])
def test_a_timestamp_must_be_epoch_seconds(timestamp):
    with pytest.raises(ValueError, match="divide milliseconds by 1000"):
        bot(timestamp=timestamp)


@pytest.mark.parametrize("field", ["conversation", "receiver", "id", "thread", "parent", "timestamp"])
def test_a_value_of_the_wrong_type_is_named(field):
    with pytest.raises(TypeError, match=f"Facts.{field} must be"):
        bot(**{field: "1" if field == "timestamp" else 1})


def test_whole_seconds_and_string_subclasses_are_accepted():
    class Id(str):
        pass

    assert bot(Id("A"), timestamp=5).timestamp == 5


def test_the_repr_leaves_the_text_out():
    assert "confidential" not in repr(bot(text="confidential"))
