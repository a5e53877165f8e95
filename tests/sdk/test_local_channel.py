from loopfuse import Dispatcher, Guard, Reply
from loopfuse.channels.local import LocalChannel, LocalChat
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.supervisor import Supervisor

LOCAL = {
    "allowBots": "mentions",
    "botLoopProtection": {"maxEventsPerWindow": 3, "maxStaleTurns": False},
    "accounts": {"ada": {}, "bob": {}},
}


async def test_a_loop_stops_a_person_is_answered_and_the_pair_is_heard_after_the_cooldown():
    now, posts = 1_800_000_000.0, []

    async def answer(facts):
        other = "bob" if facts.account == "ada" else "ada"
        return Reply("here", (facts.sender,)) if facts.text == "there?" else Reply("go", (other,))

    async def answers_to(text):
        posts.clear()
        await chat.post("maya", text, mentions=["ada"], room="ops", thread="t1")
        await dispatcher.drain()
        assert {(post.room, post.thread) for post in posts} == {("ops", "t1")}
        return [post.sender for post in posts[1:]]

    chat = LocalChat(clock=lambda: now)
    chat.on_post(posts.append)
    dispatcher = Dispatcher(guard=Guard({"channels": {"local": LOCAL}}, clock=lambda: now), responder=answer)
    async with Supervisor(dispatcher, Plugins({"local": LocalChannel(chat)})):
        assert await answers_to("go") == ["ada", "bob"] * 3 + ["ada"]
        assert await answers_to("there?") == ["ada"]
        assert await answers_to("go") == ["ada"]
        now += 60
        assert await answers_to("go") == ["ada", "bob"] * 3 + ["ada"]
    assert chat.members == []
