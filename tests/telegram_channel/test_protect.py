"""`protect()` on real applications that poll the stand-in."""

from contextlib import AsyncExitStack

import pytest
from telegram import Bot, InlineQueryResultArticle, InputMediaPhoto, InputTextMessageContent, Update
from telegram.ext import Application, CommandHandler, ExtBot, MessageHandler, TypeHandler, filters

from loopfuse import Guard, protect
from loopfuse.channels.telegram.events import UpdateReader
from loopfuse.sdk import ProtectError
from tests.support.telegram_server import ANN, BOB, GROUP, PERSON, in_topic, token, user

NO_TURN_RULES = {"maxBotTurns": False, "maxStaleTurns": False}
POLITE = "Thanks! Standing by."


def limits(**keys):
    return {"channels": {"telegram": {"botLoopProtection": keys}}}


def build(server, bot):
    return Application.builder().token(token(bot)).base_url(f"{server.url}/bot").build()


def listen(app, group=0):
    """The texts that a handler in that group sees."""
    seen = []

    async def note(update, context):
        seen.append(update.effective_message.text)

    app.add_handler(TypeHandler(Update, note), group)
    return seen


async def be_polite(update, context):
    await update.effective_message.reply_text(POLITE if update.effective_user.is_bot else "Here")


def trips_of(guard):
    trips = []
    guard.on_trip(trips.append)
    return trips


@pytest.fixture
async def start(server):
    async with AsyncExitStack() as stack:

        async def start(app):
            await stack.enter_async_context(app)
            await app.start()
            stack.push_async_callback(app.stop)
            await app.updater.start_polling()
            stack.push_async_callback(app.updater.stop)

        yield start


@pytest.fixture
async def ann(server):
    async with build(server, ANN) as app:
        yield app


async def feed(app, *posts, kind="message"):
    for posted in posts:
        await app.process_update(Update.de_json({"update_id": 1, kind: posted}, app.bot))


@pytest.mark.parametrize(
    ("config", "step", "reason", "most"),
    [(limits(**NO_TURN_RULES), 0.1, "pair_window", 43), (None, 30, "stale_turns", 12)],
    ids=["fast", "slow and polite"],
)
async def test_a_loop_is_stopped_and_a_person_is_answered(server, start, until, config, step, reason, most):
    server.step = step
    ann, bob = build(server, ANN), build(server, BOB)
    trips = trips_of(protect(ann, Guard(config, clock=server.clock)))
    ann.add_handler(MessageHandler(filters.TEXT, be_polite))
    bob.add_handler(MessageHandler(filters.User(ANN["id"]) & filters.Text([POLITE]), be_polite))
    await start(ann)
    await start(bob)
    server.say(BOB, "Hello")
    await until(lambda: trips)
    said = len(server.messages)
    server.say(PERSON, "Are you there?")
    await until(lambda: "Here" in server.texts(ANN))
    assert [trip.reason for trip in trips] == [reason]
    assert said <= most and len(server.messages) == said + 2


async def test_no_handler_in_any_group_sees_a_suppressed_message_or_its_edit(server, ann):
    commands = []

    async def command(update, context):
        commands.append(update.effective_message.text)

    watchers = [listen(ann, -(10**9)), listen(ann, 0)]
    protect(ann, limits(maxEventsPerWindow=1))
    watchers += [listen(ann, -(10**10)), listen(ann, 5)]
    ann.add_handler(CommandHandler("go", command, block=False), 9)
    await ann.bot.send_message(GROUP["id"], "Ready")
    passed, suppressed = server.say(BOB, "one"), server.say(BOB, "/go@ann_bot")
    await feed(ann, passed, suppressed, suppressed, server.say(PERSON, "a"), server.say(PERSON, "b"))
    await feed(ann, server.edit(suppressed, "/go"), server.edit(passed, "one!"), kind="edited_message")
    await feed(ann, server.say(BOB, "guest", guest_query_id="q"), kind="guest_message")
    assert watchers == [["one", "a", "b", "one!"]] * 4 and not commands


def guest_answer(update, bot):
    article = InlineQueryResultArticle("1", "Answer", InputTextMessageContent(POLITE))
    return bot.answer_guest_query(update.guest_message.guest_query_id, article)


PUBLIC = {**GROUP, "username": "workshop"}
WAYS_TO_ANSWER = {
    "reply_text in a topic": (lambda u, bot: u.message.reply_text(POLITE), in_topic(9)),
    "send_message": (lambda u, bot: bot.send_message("@workshop", POLITE), {"chat": PUBLIC}),
    "send_photo": (lambda u, bot: bot.send_photo(GROUP["id"], "photo", POLITE), {}),
    "album": (lambda u, bot: bot.send_media_group(GROUP["id"], [InputMediaPhoto("photo")] * 2), {}),
    "copy": (lambda u, bot: u.message.copy(GROUP["id"], message_thread_id=9), in_topic(9)),
    "copy by name": (lambda u, bot: u.message.copy("@workshop"), {"chat": PUBLIC}),
    "guest": (guest_answer, {"kind": "guest_message", "guest_query_id": "q"}),
    "business": (
        lambda u, bot: u.business_message.reply_text(POLITE),
        {"kind": "business_message", "business_connection_id": "shop"},
    ),
}


@pytest.mark.parametrize(("answer", "fields"), WAYS_TO_ANSWER.values(), ids=WAYS_TO_ANSWER)
async def test_the_guard_learns_of_every_kind_of_answer(server, ann, answer, fields):
    server.step = 30
    trips = trips_of(protect(ann, Guard(clock=server.clock)))
    ann.add_handler(TypeHandler(Update, lambda update, context: answer(update, context.bot)))
    while not trips and len(server.posts(BOB)) < 8:
        await feed(ann, server.say(BOB, "Thank you so much", **fields), kind=fields.get("kind", "message"))
    assert [trip.reason for trip in trips] == ["stale_turns"]


async def test_the_guard_hears_its_edits_and_its_posts_in_a_channel(server, ann):
    heard = []
    protect(ann).observe = heard.append
    server.chats[-1009] = {"id": -1009, "type": "channel"}
    posted = await ann.bot.send_message(-1009, "…")
    await posted.edit_text("The whole answer")
    assert [(facts.sender, facts.id, facts.text, facts.is_edit) for facts in heard] == [
        ("7001", str(posted.id), "…", False),
        ("7001", str(posted.id), "The whole answer", True),
    ]


async def test_a_bot_that_has_not_posted_sees_a_whole_feed_whatever_other_bots_post(server, ann):
    protect(ann, limits(maxEventsPerWindow=1))
    seen = listen(ann)
    await ann.bot.send_chat_action(GROUP["id"], "typing")
    async with build(server, BOB) as bob:
        await bob.bot.send_message(GROUP["id"], "Not ann's")
        assert (type(bob), type(bob.bot)) == (Application, ExtBot)
    await feed(ann, *(server.say(BOB, "Disk full") for _ in range(30)))
    assert len(seen) == 30


async def test_an_anonymous_admin_and_the_applications_own_objects_always_pass(server, ann):
    protect(ann, limits(maxEventsPerWindow=1))
    seen = []

    async def note(update, context):
        seen.append(update)

    ann.add_handler(TypeHandler(object, note))
    await ann.bot.send_message(GROUP["id"], "Ready")
    placeholder = user(1087968824, "GroupAnonymousBot", is_bot=True)
    await feed(ann, *(server.say(placeholder, "again", sender_chat=GROUP) for _ in range(5)))
    await ann.process_update("a job's event")
    assert len(seen) == 6


async def test_a_fault_is_logged_and_lets_messages_in_and_out(server, ann, monkeypatch, caplog):
    protect(ann)
    ann.add_handler(MessageHandler(filters.TEXT, be_polite))
    monkeypatch.setattr(UpdateReader, "read_message", lambda *_: {}["confidential"])
    await feed(ann, server.say(BOB, "confidential"))
    assert server.texts(ANN) == [POLITE]
    assert "protect() failed" in caplog.text and "confidential" not in caplog.text


def test_a_missing_hook_raises_and_leaves_the_application_alone(server, monkeypatch):
    app = build(server, ANN)
    monkeypatch.delattr(Bot, "_post")
    with pytest.raises(ProtectError, match="_post is gone"):
        protect(app)
    assert (type(app), type(app.bot)) == (Application, ExtBot)
