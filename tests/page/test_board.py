"""The signed-in page, in Chromium."""

import re

import pytest
from playwright.async_api import expect

from tests.page.support import (
    VIEWER,
    WINDOW,
    crowd,
    flood,
    open_page,
    sent_requests,
    small_gateway,
    stopped,
    take_turns,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


def rows(page, section):
    return page.locator(f"#{section} li")


async def fits(page, selector="html"):
    return await page.locator(selector).evaluate("element => element.scrollWidth <= element.clientWidth")


async def test_an_empty_page_fills_as_bots_talk_and_loads_nothing_from_elsewhere(page, tmp_path):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    async with small_gateway(tmp_path) as gateway:
        await open_page(page, gateway)
        for words in ("No loop has been stopped", "No bots are talking to each other", "No messages yet"):
            await expect(page.get_by_text(words)).to_be_visible()
        await take_turns(gateway, 2, text=None, conversation="ops")
        await flood(gateway, sender="B", text="a private remark")
        await expect(rows(page, "stops")).to_contain_text([re.compile("us will not answer B.*Ends in 60 s")])
        talk = re.compile("us answers A.*ops on chat/default.*Window2 / 4Turns2 / 3")
        await expect(rows(page, "conversations")).to_contain_text([talk])
        lines = ["B to us in roomSuppressed: too fast", "B to us in roomAllowed ×4", "A to us in opsAllowed"]
        await expect(rows(page, "timeline")).to_contain_text(lines)
        await expect(page.get_by_role("img", name="6 allowed and 1 suppressed in 5 min")).to_be_visible()
        await expect(page).to_have_title("(1 stopped) loopfuse")
        assert "private remark" not in await page.content()
        assert loaded and all(url.startswith(f"{gateway.url}/") for url in loaded)


async def test_the_keyboard_releases_one_stop_and_keeps_its_place_while_others_arrive(page, tmp_path):
    async with small_gateway(tmp_path) as gateway:
        await take_turns(gateway, thread="side")
        await take_turns(gateway)
        await open_page(page, gateway)
        await page.get_by_role("searchbox").press("Tab")
        await page.keyboard.press("Tab")
        await flood(gateway, sender="late")
        await expect(rows(page, "stops")).to_have_count(3)
        await expect(page.locator(":focus")).to_have_accessible_name("Release A and us in room")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("Released. That count starts afresh.")).to_be_visible()
        await expect(page.locator(".outcome")).to_have_text("Released")
        assert stopped(gateway) == {("bot_turns", "side", "A", "us"), ("pair_window", None, "late", "us")}
        await expect(page.get_by_role("heading", name="Stops")).to_be_focused()


async def test_a_new_trip_does_not_slide_under_the_pointer(page, tmp_path):
    await page.clock.set_fixed_time(1_800_000_000)
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway, sender="first")
        await open_page(page, gateway)
        await page.get_by_role("button", name="Release").hover()
        await flood(gateway, sender="second")
        await expect(rows(page, "stops")).to_contain_text(["first", "second"])
        await page.mouse.down()
        await page.mouse.up()
        await expect(rows(page, "stops")).to_contain_text(["Released", "second"])
        await page.mouse.move(0, 0)
        await expect(rows(page, "stops")).to_contain_text(["second", "Released"])


async def test_a_reader_sees_why_it_cannot_release(page, tmp_path):
    sent = sent_requests(page)
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway)
        await open_page(page, gateway, VIEWER)
        await expect(page.get_by_text("Live, read-only")).to_be_visible()
        await expect(page.get_by_text("This device may only read")).to_be_visible()
        button = page.get_by_role("button", name="Release")
        await expect(button).to_be_disabled()
        await expect(button).to_have_accessible_description(re.compile("operator.write"))
        await button.press("Enter")
        assert stopped(gateway) and "page.release" not in sent


async def test_a_refused_release_says_why(page, tmp_path):
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway)
        while not gateway.service.limiters.writes.spend("page.release", None, "127.0.0.1"):
            pass
        await open_page(page, gateway)
        await page.get_by_role("button", name="Release").click()
        await expect(page.get_by_text("Not released: rate limit exceeded")).to_be_visible()
        await expect(page.get_by_role("button", name="Release")).to_be_enabled()


async def test_a_dry_run_is_not_shown_as_a_stop(page, tmp_path):
    async with small_gateway(tmp_path, protection={"dryRun": True}) as gateway:
        await flood(gateway)
        await open_page(page, gateway)
        await expect(rows(page, "stops")).to_contain_text([re.compile("us would not answer A.*Dry run")])
        await expect(rows(page, "timeline").first).to_contain_text("Would suppress: too fast")
        await expect(page.locator("#tiles .card").first).to_have_text("Stopped0 and 1 in a dry run")


async def test_a_room_opens_its_config_with_each_values_level(page, tmp_path):
    chat = {"allowBots": True, "groups": {"room": {"botLoopProtection": {"cooldownSeconds": 7}}}}
    async with small_gateway(tmp_path, channels={"chat": chat}) as gateway:
        await gateway.hook()
        await open_page(page, gateway)
        room = rows(page, "conversations").get_by_role("button", name="Config of the room")
        await room.press("Enter")
        for row in (
            "cooldownSeconds 7 room channels.chat.groups.room in loopfuse.json5",
            "allowBots true channel",
            "maxEventsPerWindow 4 defaults",
            "windowSeconds 60 built-in",
        ):
            await expect(page.get_by_role("row", name=row)).to_be_visible()
        await page.get_by_label("Room", exact=True).fill("another")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("row", name="cooldownSeconds 60 built-in")).to_be_visible()
        await page.keyboard.press("Escape")
        await expect(room).to_be_focused()


async def test_names_stay_text_and_fit_a_phone(page, tmp_path):
    markup = '"><img src=x onerror=alert(1)>'
    names = dict.fromkeys(("channel", "account", "conversation", "thread", "sender"), markup)
    await page.set_viewport_size({"width": 340, "height": 700})
    async with small_gateway(tmp_path, channels={"chat": {"bots": [markup, "x" * 500]}}) as gateway:
        await take_turns(gateway, **names)
        await flood(gateway, sender="evil\u202ebot\n\ud800", conversation="W" * 1000)
        await open_page(page, gateway)
        for section in ("stops", "conversations", "timeline"):
            await expect(page.locator(f"#{section}")).to_contain_text(markup)
        await expect(rows(page, "stops").first).to_contain_text(r"evil\u202ebot\u000a\ud800")
        assert await fits(page) and await fits(page, "#stops li >> nth=0")
        await rows(page, "stops").first.get_by_role("button", name="Config").click()
        await expect(page.get_by_role("row", name="bots").first).to_contain_text("<img src=x")
        assert await fits(page, "dialog")
        await expect(page.locator("img")).to_have_count(1)  # the logo
        await page.keyboard.press("Escape")
        for left in (1, 0):
            await page.get_by_role("button", name="Release").first.click()
            await expect(page.get_by_role("button", name="Release")).to_have_count(left)
        assert not stopped(gateway)


async def test_thousands_of_conversations_make_a_small_page_that_can_be_searched(page, tmp_path):
    async with small_gateway(tmp_path) as gateway:
        crowd(gateway, 5000, 1)
        crowd(gateway, 1000, WINDOW)
        await open_page(page, gateway)
        await expect(page.locator("#tiles")).to_contain_text("Stopped1,000")
        await expect(page.locator("#tiles")).to_contain_text("of 4,000")
        await expect(rows(page, "conversations")).to_have_count(8)
        await page.locator("#conversations").get_by_role("button", name="Show more").click()
        await expect(rows(page, "conversations")).to_have_count(100)
        await page.get_by_role("searchbox").fill("room-4321")
        await expect(rows(page, "conversations")).to_have_count(1)
        await expect(page.locator("#stops")).to_contain_text("Nothing matches the filter")


async def test_the_timeline_can_be_narrowed_and_paused(page, tmp_path):
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway)
        await open_page(page, gateway)
        await expect(rows(page, "timeline")).to_have_count(2)
        await page.get_by_label("Pause").check()
        await page.get_by_label("Suppressed only").check()
        await expect(rows(page, "timeline")).to_have_count(1)
        await flood(gateway, sender="B")
        await expect(rows(page, "stops")).to_have_count(2)
        await expect(rows(page, "timeline")).to_have_count(1)
        await page.get_by_label("Pause").uncheck()
        await expect(rows(page, "timeline")).to_have_count(2)


async def test_a_failed_account_and_a_refused_config_are_said_at_the_top(page, tmp_path):
    async with small_gateway(tmp_path, channels={"telegram": {"botToken": "${UNSET_TOKEN}"}}) as gateway:
        await open_page(page, gateway)
        await expect(page.locator("#notices")).to_contain_text(
            re.compile("telegram/default: failed.*UNSET_TOKEN")
        )
        (tmp_path / "loopfuse.json5").write_text("{")
        await expect(page.locator("#notices")).to_contain_text("The saved config was refused")
