"""Signing in, refusals and lost connections, in Chromium."""

import json
import re

import pytest
from playwright.async_api import expect

from loopfuse.gateway.service import Service
from tests.page.support import flood, open_page, sent_requests, small_gateway
from tests.support.gateway import TOKEN, gateway_config, running_gateway

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def type_secret(page, secret):
    await expect(page.get_by_label("Gateway secret")).to_be_focused()
    await page.keyboard.type(secret)
    await page.keyboard.press("Enter")


async def expect_state(page, words):
    await expect(page.locator("#link-state")).to_have_text(words)


async def test_a_wrong_secret_is_tried_once_and_a_right_one_lasts_until_signing_out(page, tmp_path):
    sent = sent_requests(page)
    await page.clock.install()
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway, sender="a-known-name")
        await page.goto(gateway.url)
        await type_secret(page, "wrong")
        await expect(page.get_by_role("alert")).to_contain_text("That secret is wrong")
        await page.clock.run_for("02:00")
        await page.reload()
        await type_secret(page, f" {TOKEN} ")
        await expect_state(page, "Live")
        assert sent.count("connect") == 2
        await page.reload()
        await expect(page.locator("#stops")).to_contain_text("a-known-name")
        await page.get_by_role("button", name="Sign out").click()
        assert "a-known-name" not in await page.content()
        await page.reload()
        await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


async def test_a_link_signs_in_with_a_password_and_leaves_no_trace_of_it(page, tmp_path):
    async with running_gateway(tmp_path, {"gateway": {"auth": {"password": "a+b c&é"}}}) as gateway:
        await open_page(page, gateway, "a+b%20c%26%C3%A9")
        await expect_state(page, "Live")
        assert await page.evaluate("location.href") == f"{gateway.url}/"
        await page.go_back()
        assert page.url == "about:blank"


async def test_a_locked_out_page_counts_down_and_then_signs_in(page, tmp_path):
    sent = sent_requests(page)
    await page.clock.install()
    async with small_gateway(tmp_path) as gateway:
        for _ in range(10):
            await gateway.attempt({"token": "wrong"}, Origin=gateway.url)
        await open_page(page, gateway)
        await expect(page.get_by_role("heading", name="Locked out for 5 min")).to_be_visible()
        await expect(page.get_by_label("Gateway secret")).to_be_disabled()
        await page.clock.run_for("04:00")
        await expect(page.get_by_role("heading", name=re.compile(r"Locked out for \d\d s"))).to_be_visible()
        assert sent == ["connect"]
        gateway.clock.advance(300)
        await page.clock.fast_forward("01:00")
        await expect_state(page, "Live")


async def test_it_follows_a_restart_and_a_new_process(page, tmp_path):
    sent = sent_requests(page)
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway)
        await open_page(page, gateway)
        await expect(page.get_by_role("button", name="Release")).to_be_enabled()
        async with page.expect_websocket():
            gateway.service.restarts.request("a test", skip_deferral=True)
        await expect_state(page, "Live")
        assert sent.count("connect") == 2
    await expect_state(page, "Disconnected")
    await expect(page.get_by_text("This is how things stood at")).to_be_visible()
    await expect(page.get_by_role("button", name="Release")).to_be_disabled()
    async with Service(tmp_path / "loopfuse.json5", port=gateway.server.port):
        await expect_state(page, "Live")
        await expect(page.get_by_text("No loop has been stopped")).to_be_visible()


async def test_a_changed_secret_costs_one_attempt(page, tmp_path):
    sent = sent_requests(page)
    await page.clock.install()
    async with small_gateway(tmp_path) as gateway:
        await open_page(page, gateway)
        await expect_state(page, "Live")
        (tmp_path / "loopfuse.json5").write_text(json.dumps(gateway_config(auth={"token": "a-new-secret"})))
        await expect(page.get_by_role("alert")).to_contain_text("or has been changed")
        await page.clock.run_for("02:00")
        await type_secret(page, "a-new-secret")
        await expect_state(page, "Live")
        assert sent.count("connect") == 3


async def test_a_secret_whose_answers_get_lost_is_not_sent_into_a_lockout(page, tmp_path):
    guesses = []

    def hang_up_on_connect(socket):
        async def hang_up(frame):
            guesses.append(frame)
            await socket.close()

        socket.on_message(hang_up)
        socket.send(json.dumps({"type": "event", "event": "connect.challenge", "payload": {}}))

    await page.route_web_socket("**", hang_up_on_connect)
    async with small_gateway(tmp_path) as gateway:
        await open_page(page, gateway, "wrong")
        await expect(page.locator("#offline")).to_contain_text(re.compile(r"Trying again in [4-6]\d s"))
        assert len(guesses) == 2


async def test_a_hidden_tab_asks_for_nothing(page, tmp_path):
    async def set_hidden(is_hidden):
        await page.evaluate(
            """value => {
              Object.defineProperty(document, "hidden", { value, configurable: true });
              document.dispatchEvent(new Event("visibilitychange"));
            }""",
            is_hidden,
        )

    sent = sent_requests(page)
    await page.clock.install()
    async with small_gateway(tmp_path) as gateway:
        await open_page(page, gateway)
        await expect(page.get_by_text("No messages yet")).to_be_visible()
        await set_hidden(True)
        await flood(gateway)
        before = len(sent)
        await page.clock.run_for("00:10")
        assert len(sent) == before
        await set_hidden(False)
        await expect(page.get_by_role("button", name="Release")).to_be_visible()


async def test_a_refused_origin_names_the_key_that_allows_it(page, tmp_path):
    async with small_gateway(tmp_path) as gateway:
        # Chromium takes every name under .localhost for loopback, without asking a resolver.
        origin = f"http://ops.localhost:{gateway.server.port}"
        await page.goto(f"{origin}/#token={TOKEN}")
        advice = f'Add "{origin}" to gateway.controlUi.allowedOrigins'
        await expect(page.get_by_role("alert")).to_contain_text(advice)
