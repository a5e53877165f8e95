"""Writes simulated posts as each platform exports them. The posts must be in order, and are not held."""

from __future__ import annotations

import itertools
import json
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from benchmarks.arena.room import US, Post


def number(name: str) -> int:
    return zlib.crc32(name.encode())


def write_facts(posts: Iterable[Post], folder: Path) -> Path:
    with (path := folder / "facts.jsonl").open("w", encoding="utf-8") as file:
        for post in posts:
            receiver = US if post.human else post.to or post.sender
            facts = {
                "channel": "chat",
                "account": receiver,
                "conversation": "lobby",
                "sender": post.sender,
                "receiver": receiver,
                "sender_is_bot": not post.human,
                "id": post.id,
                "text": post.text,
                "thread": post.thread,
                "timestamp": post.sent,
                "is_edit": post.is_edit,
            }
            file.write(json.dumps(facts, ensure_ascii=False) + "\n")
    return path


def write_slack(posts: Iterable[Post], folder: Path) -> Path:
    (room := folder / "slack" / "lobby").mkdir(parents=True)
    names, roots = {}, {}

    def message(post: Post) -> dict:
        user = names[post.sender] = f"U{number(post.sender):X}"
        mention = f"<@U{number(post.to):X}> " if post.to else ""
        record = {"user": user, "type": "message", "ts": f"{post.sent:.6f}", "text": mention + post.text}
        section = {"type": "rich_text_section", "elements": [{"type": "text", "text": post.text}]}
        record |= {"team": "T1", "blocks": [{"type": "rich_text", "block_id": "b", "elements": [section]}]}
        if not post.human:
            profile = {"id": f"B{user}", "name": post.sender, "app_id": "A1", "deleted": False}
            record |= {"bot_id": f"B{user}", "app_id": "A1", "bot_profile": profile}
        if post.thread:
            record["thread_ts"] = roots.setdefault(post.thread, f"{post.sent - 1e-6:.6f}")
        return record

    for day, of_day in itertools.groupby(posts, lambda post: datetime.fromtimestamp(post.sent, UTC).date()):
        _write_list(room / f"{day}.json", "", (message(post) for post in of_day if not post.is_edit), "")
    _write_list(room.with_name("channels.json"), "", [{"id": "C1", "name": "lobby"}], "")
    _write_list(room.with_name("users.json"), "", ({"id": names[name], "name": name} for name in names), "")
    return room.parent


def write_discord(posts: Iterable[Post], folder: Path) -> Path:
    """Threads are left out, since each would be a file of its own."""
    zone = timezone(timedelta(hours=2))

    def user(name: str, is_bot: bool) -> dict:
        return {
            "id": str(number(name)),
            "name": name,
            "discriminator": "0000",
            "nickname": name,
            "color": None,
            "isBot": is_bot,
            "roles": [],
            "avatarUrl": f"https://cdn.example.org/avatars/{number(name)}/{'0' * 32}.png?size=512",
        }

    def message(post: Post) -> dict:
        return {
            "id": f"{10**18 + int(post.id[1:])}",
            "type": "Default",
            "timestamp": datetime.fromtimestamp(post.sent, zone).isoformat(),
            **dict.fromkeys(("timestampEdited", "callEndedTimestamp")),
            "isPinned": False,
            "content": post.text,
            "author": user(post.sender, not post.human),
            **{key: [] for key in ("attachments", "embeds", "stickers", "reactions", "inlineEmojis")},
            "mentions": [user(post.to, True)] if post.to else [],
        }

    channel = {"id": "2", "type": "GuildTextChat", "categoryId": None, "category": None, "name": "lobby"}
    head = json.dumps({"guild": {"id": "1", "name": "Workshop"}, "channel": channel})[:-1] + ', "messages": '
    _write_list(path := folder / "discord.json", head, (message(p) for p in posts if not p.is_edit), "}")
    return path


def write_element(posts: Iterable[Post], folder: Path) -> Path:
    def event(post: Post) -> dict:
        content = {"msgtype": "m.text" if post.human else "m.notice", "body": post.text}
        if post.is_edit:
            relation = {"rel_type": "m.replace", "event_id": f"${post.id:_>43}"}
            content = {**content, "m.new_content": content, "m.relates_to": relation}
        elif post.thread:
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": f"${post.thread:_>43}"}
        content["m.mentions"] = {"user_ids": [f"@{post.to}:example.org"]} if post.to else {}
        return {
            "type": "m.room.message",
            "room_id": "!lobby:example.org",
            "sender": f"@{post.sender}:example.org",
            "content": content,
            "origin_server_ts": round(post.sent * 1000),
            "unsigned": {"age": 1000, "membership": "join"},
            "event_id": f"${post.id}-{post.sent}" if post.is_edit else f"${post.id:_>43}",
        }

    head = json.dumps({"room_name": "Lobby", "topic": "", "exported_by": "Ann"})[:-1] + ', "messages": '
    _write_list(path := folder / "element.json", head, map(event, posts), "}")
    return path


def _write_list(path: Path, head: str, records: Iterable[dict], tail: str) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f"{head}[")
        for position, record in enumerate(records):
            # Indented as the exporters do, but by the separator, because `indent` is many times slower.
            text = json.dumps(record, ensure_ascii=False, separators=(",\n        ", ": "))
            file.write(f"{',' * (position > 0)}\n    {text}")
        file.write(f"\n]{tail}\n")


WRITERS = {"facts": write_facts, "slack": write_slack, "discord": write_discord, "element": write_element}
