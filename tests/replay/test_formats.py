"""Each format, clean and as people really have it."""

import json
import random
import shutil
import unicodedata
import zipfile

import pytest

from benchmarks.exports import WRITERS, write_discord, write_element, write_facts, write_slack
from loopfuse.cli.replay import files, json_stream
from tests.support.histories import START, said, thanks, write_json

POSTS = said([(-60, "ann", "Zoë says hello")], thanks())
TITLES = {
    "facts": "JSON Lines of facts",
    "slack": "Slack export",
    "discord": "DiscordChatExporter JSON",
    "element": "Element JSON export",
}
every_format = pytest.mark.parametrize("form", WRITERS)


def figures(report):
    return report["messages"], report["suppressed"], [loop["saved"] for loop in report["loops"]]


CLEAN = (41, 34, [33])


def chat_file(export):
    return next(export.glob("lobby/*.json")) if export.is_dir() else export


def edit_records(export, change):
    file = chat_file(export)
    text = file.read_text("utf-8")
    if file.suffix == ".jsonl":
        records = change([*map(json.loads, text.splitlines())])
        file.write_text("\n".join(map(json.dumps, records)))
    else:
        document = json.loads(text)
        is_list = isinstance(document, list)
        write_json(
            file, change(document) if is_list else document | {"messages": change(document["messages"])}
        )


@every_format
def test_the_format_is_recognised(replay, tmp_path, form):
    report = replay(WRITERS[form](POSTS, tmp_path)).report
    assert (report["formats"], figures(report), report["broken"]) == ([TITLES[form]], CLEAN, [])
    assert len(report["bots"]) == 2


@every_format
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_that_windows_saved_reads_the_same(replay, tmp_path, form, encoding):
    export = WRITERS[form](POSTS, tmp_path)
    clean = replay(export).report
    for file in tmp_path.rglob("*.json*"):
        file.write_text(file.read_text("utf-8") + "\n\n", encoding, newline="\r\n")
    assert replay(export).report == clean


@every_format
def test_records_may_be_shuffled_and_repeated(replay, tmp_path, form):
    export = WRITERS[form](POSTS, tmp_path)
    edit_records(export, lambda records: random.Random(0).sample(records + records[:9], len(records) + 9))
    report = replay(export).report
    assert (figures(report), report["other_records"]["copies"]) == (CLEAN, 9)


@every_format
def test_an_export_may_be_split_over_overlapping_parts(replay, tmp_path, form):
    for part, posts in (("b", POSTS[:25]), ("a", POSTS[20:])):
        (tmp_path / part).mkdir()
        WRITERS[form](posts, tmp_path / part)
    assert figures(replay(tmp_path).report) == figures(replay(tmp_path / "a", tmp_path / "b").report) == CLEAN


@every_format
def test_a_zip_with_a_nested_root_and_clutter_reads_as_its_folder(replay, tmp_path, form):
    (root := tmp_path / "packed" / "Export 2027").mkdir(parents=True)
    clean = replay(WRITERS[form](POSTS, root)).report
    for clutter in ("../__MACOSX/._channels.json", "images/cat.png", ".DS_Store"):
        (root / clutter).parent.mkdir(exist_ok=True)
        (root / clutter).write_bytes(b"\0\5\26\7")
    assert replay(shutil.make_archive(tmp_path / "export", "zip", root.parent)).report == clean


@every_format
def test_broken_records_are_named_and_the_rest_is_read(replay, tmp_path, form):
    export = WRITERS[form](POSTS, tmp_path)
    time_key = {"slack": "ts", "element": "origin_server_ts"}.get(form, "timestamp")
    edit_records(export, lambda records: [*records, records[1] | {time_key: "SECRET"}, ["SECRET"]])
    done, file = replay(export), chat_file(export)
    first, second = done.report["broken"]
    assert figures(done.report) == CLEAN
    assert (time_key in first["problem"], second["problem"]) == (True, "expected a JSON object")
    assert file.read_text("utf-8").splitlines()[second["line"] - 1].strip().startswith("[")
    assert f"{file}, line {first['line']}" in done.err
    assert first["record"] == (None if form == "facts" else 42)
    assert "SECRET" not in done.out + done.err


@every_format
def test_a_cut_file_gives_what_it_holds_and_says_so(replay, tmp_path, form):
    file = chat_file(export := WRITERS[form](POSTS, tmp_path))
    file.write_bytes(file.read_bytes()[:-90])
    report = replay(export).report
    [broken] = report["broken"]
    assert (report["messages"], broken["file"], "invalid JSON" in broken["problem"]) == (40, str(file), True)


@pytest.mark.parametrize("chunk", [1, 7, 100])
def test_records_may_straddle_what_is_read_at_once(replay, tmp_path, monkeypatch, chunk):
    export = write_element(POSTS, tmp_path)
    edit_records(export, lambda records: [*records, 123456789])
    whole = replay(export).report
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    assert replay(export).report == whole
    assert whole["broken_count"] == 1


def test_the_header_may_follow_the_messages(replay, tmp_path):
    file = write_discord(POSTS, tmp_path)
    clean = replay(file).report
    write_json(file, dict(reversed(json.loads(file.read_text("utf-8")).items())))
    assert replay(file).report == clean


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("chat.html", "<html>", "none of these formats: DiscordChatExporter JSON"),
        ("chat.json", "", "it is empty"),
        ("chat.json", '{"name": "Telegram", "messages": [{"id": 1}]}', "none of these formats"),
        ("chat.json", "[" * 100_000, "nested too deeply"),
        ("chat.json", '["' + "x" * 17_000_000, "over 16 million characters"),
        ("chat.jsonl", "x" * 17_000_000, "over 16 million characters"),
        ("chat.zip", "PK\3\4 cut short", "damaged or incomplete"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_with_nothing_to_replay_is_refused_with_the_cause(replay, tmp_path, name, content, problem):
    (file := tmp_path / name).write_text(content)
    done = replay(file, text=True)
    assert (done.code, done.out) == (1, "")
    assert str(file) in done.err
    assert problem in done.err


def test_records_with_one_problem_are_told_together_and_listed_in_the_json(replay, tmp_path):
    export = write_facts(POSTS, tmp_path)
    edit_records(export, lambda records: [each | {"timestamp": 1000 * each["timestamp"]} for each in records])
    done = replay(export)
    assert (done.code, done.err.count("divide milliseconds"), "in 38 more records" in done.err) == (
        1,
        3,
        True,
    )
    report = json.loads(done.out)
    assert ([each["line"] for each in report["broken"]], report["errors"]) == (
        [*range(1, 42)],
        ["no message could be read"],
    )


@every_format
def test_utf16_that_is_cut_inside_a_character_gives_what_it_holds(replay, tmp_path, form):
    file = chat_file(export := WRITERS[form](POSTS, tmp_path))
    file.write_bytes(file.read_text("utf-8").encode("utf-16")[:-181])
    report = replay(export).report
    [broken] = report["broken"]
    assert (report["messages"], "invalid JSON" in broken["problem"]) == (40, True)


@pytest.mark.parametrize("content", ['[{"id": "C1", "na', ""])
def test_a_cut_list_of_slack_rooms_is_told_once_and_the_users_are_still_read(replay, tmp_path, content):
    ((export := write_slack(POSTS, tmp_path)) / "channels.json").write_text(content)
    report = replay(export).report
    assert [broken["file"] for broken in report["broken"]] == [str(export / "channels.json")]
    assert figures(report) == CLEAN


def test_an_unflagged_bot_may_be_given_by_name(replay, tmp_path):
    file = write_element(POSTS, tmp_path)
    file.write_text(file.read_text("utf-8").replace("m.notice", "m.text"), "utf-8")
    joins = [
        {"type": "m.room.member", "state_key": f"@{user}:example.org", "content": {"displayname": name}}
        for user, name in (("ping", "Ping"), ("pong", "Pong"))
    ]
    edit_records(file, lambda records: [*records, *joins, "broken"])
    by_id = replay(file, "--as", "@ping:example.org", "--bot", "@pong:example.org").report
    assert replay(file, "--as", "ping", "--bot", "Pong").report == by_id
    assert (by_id["suppressed"], by_id["broken_count"], by_id["warnings"]) == (17, 1, [])
    edit_records(file, lambda records: [*records, joins[0] | {"state_key": "@ann:example.org"}])
    assert "'Ping' names several senders" in replay(file, "--bot", "Ping").err


def test_a_missing_file_and_an_empty_folder_are_refused(replay, tmp_path):
    assert "no such file" in replay(tmp_path / "gone.json").err
    assert "holds no JSON file" in replay(tmp_path).err


@pytest.mark.parametrize(
    ("limit", "value", "method", "problem"),
    [
        ("MAX_ZIP_FILES", 0, zipfile.ZIP_DEFLATED, "JSON files"),
        ("MAX_ZIP_BYTES", 1000, zipfile.ZIP_DEFLATED, "GiB of JSON"),
        ("_RATIO_FROM_BYTES", 1000, zipfile.ZIP_DEFLATED, "200 times its size"),
        ("MAX_ZIP_FILES", 1, zipfile.ZIP_BZIP2, "another method"),
    ],
)
def test_a_zip_past_a_limit_is_refused_unread(replay, tmp_path, monkeypatch, limit, value, method, problem):
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w", method) as archive:
        archive.writestr("export.json", " " * 1_000_000)
    monkeypatch.setattr(files, limit, value)
    done = replay(path)
    assert (done.code, problem in done.err, "unpack it" in done.err) == (1, True, True)


def test_slack_system_events_edits_and_deletions_are_no_messages(replay, tmp_path):
    ts = f"{START + 55:.6f}"
    others = [
        {"type": "message", "subtype": "channel_join", "user": "U9", "ts": ts, "text": "<@U9> has joined"},
        {"type": "message", "subtype": "tombstone", "user": "USLACKBOT", "ts": ts, "text": "Deleted."},
        {"type": "message", "subtype": "message_deleted", "ts": ts, "original_ts": ts},
        {"type": "message", "subtype": "message_changed", "ts": ts, "user": "U9", "previous": {"text": "a"}},
    ]
    export = write_slack(POSTS, tmp_path)
    edit_records(export, lambda records: records + others)
    write_json(export / "integration_logs.json", [{"user_id": "U9"}])
    report = replay(export).report
    assert (figures(report), report["other_records"]["events"], report["broken"]) == (CLEAN, 4, [])


def test_slack_finds_private_rooms_and_bots_that_only_users_json_flags(replay, tmp_path):
    write_json(tmp_path / "groups.json", [{"id": "G1", "name": "café"}])
    users = [
        {"id": "U1", "name": "ping", "is_bot": True},
        {"id": "U2", "is_bot": True, "profile": {"bot_id": "B2"}},
    ]
    write_json(tmp_path / "users.json", users)
    senders = [{"user": "U1"}, {"subtype": "bot_message", "bot_id": "B2"}]
    day = [
        {
            "type": "message",
            "ts": f"{START + at:.6f}",
            "thread_ts": f"{START:.6f}",
            "text": text,
            **senders[n % 2],
        }
        for n, (at, _, text, _) in enumerate(thanks())
    ]
    write_json(tmp_path / unicodedata.normalize("NFD", "café") / "2027-01-15.json", day)
    [loop] = replay(tmp_path).report["loops"]
    assert (loop["conversation"], loop["conversation_name"], loop["bots"]) == ("G1", "#café", ["U1", "U2"])


def test_a_slack_record_with_no_sender_is_broken(replay, tmp_path):
    export = write_slack(POSTS, tmp_path)
    edit_records(export, lambda records: [*records, {"type": "message", "ts": "1800000001.000100"}])
    assert replay(export).report["broken"][0]["problem"] == "user and bot_id are both missing"


def test_one_slack_folder_is_read_without_its_listing(replay, tmp_path):
    done = replay(write_slack(POSTS, tmp_path) / "lobby")
    assert figures(done.report) == CLEAN
    assert "no channels.json" in done.err


def test_a_discord_thread_belongs_to_its_room_and_its_starter_counts_once(replay, tmp_path):
    room = json.loads((file := write_discord(POSTS, tmp_path)).read_text("utf-8"))
    starter, *replies = room["messages"]
    created = starter | {"id": "7", "type": "ThreadCreated", "content": "Started a thread."}
    replies[5] |= {"type": "20"}
    replies[6] |= {
        "content": "",
        "embeds": [{"title": "", "url": None, "description": replies[6]["content"]}],
    }
    thread = {
        "id": starter["id"],
        "type": "GuildPublicThread",
        "categoryId": "2",
        "category": "lobby",
        "name": "Q",
    }
    write_json(file, room | {"messages": [starter, created]})
    write_json(tmp_path / "thread.json", room | {"channel": thread, "messages": [starter, *replies]})
    report = replay(tmp_path).report
    assert (figures(report), report["conversations"]) == (CLEAN, 1)
    assert (report["loops"][0]["conversation"], report["loops"][0]["threads"]) == ("2", [starter["id"]])


def test_element_bots_that_post_plain_text_must_be_marked(replay, tmp_path):
    file = write_element(POSTS, tmp_path)
    file.write_text(file.read_text("utf-8").replace("m.notice", "m.text"), "utf-8")
    done = replay(file)
    assert done.report["loops"] == []
    assert "holds no bots" in done.err
    assert "@ping:example.org" in done.err
    done = replay(file, "--bot", "@ping:example.org", "--bot", "@pong:example.org", "--bot", "pang")
    assert figures(done.report) == CLEAN
    assert "--bot 'pang' posts nothing" in done.err


def test_what_element_could_not_decrypt_is_never_a_repeat(replay, tmp_path):
    file = write_element(POSTS, tmp_path)
    file.write_text(file.read_text("utf-8").replace("m.notice", "m.bad.encrypted"), "utf-8")
    done = replay(file, "--bot", "@ping:example.org", "--bot", "@pong:example.org")
    assert figures(done.report) == (41, 0, [])
    assert "could not decrypt" in done.err


@pytest.mark.parametrize(("editor", "suppressed"), [(None, 0), ("@mallory:example.org", 34)])
def test_an_element_message_is_judged_by_its_senders_last_edit(replay, tmp_path, editor, suppressed):
    def with_edits(events):
        rng = random.Random(0)
        edits = [
            event
            | {
                "event_id": f"{event['event_id']}-edit",
                "sender": editor or event["sender"],
                "content": {
                    "body": "*",
                    "m.relates_to": {"rel_type": "m.replace", "event_id": event["event_id"]},
                    "m.new_content": {
                        "body": " ".join("".join(rng.sample("abcdefgh", 6)) for _ in range(20))
                    },
                },
            }
            for event in events
        ]
        redacted = events[0] | {"event_id": "$gone", "content": {}}
        return [*edits, redacted, *events]

    edit_records(file := write_element(POSTS, tmp_path), with_edits)
    report = replay(file).report
    assert (report["messages"], report["suppressed"]) == (41, suppressed)
    assert report["other_records"] == {"events": 1, "edits": 41, "copies": 0}


@pytest.mark.parametrize("keeps_ids", [True, False])
def test_facts_logged_once_for_each_receiver_are_one_message(replay, tmp_path, keeps_ids):
    def for_each(lines):
        lines = [line if keeps_ids else line | {"id": None} for line in lines]
        return [
            line | {"account": bot, "receiver": bot} for line in lines for bot in ("ping", "pong", "logger")
        ]

    edit_records(file := write_facts(POSTS, tmp_path), for_each)
    assert figures(replay(file.rename(tmp_path / "log.txt")).report) == CLEAN


def test_bots_that_the_facts_put_in_one_account_share_its_pair_window(replay, tmp_path):
    config = {"channels": {"defaults": {"botLoopProtection": {"maxStaleTurns": False}}}}
    edit_records(
        file := write_facts(said(thanks(30, gap=1)), tmp_path),
        lambda lines: [line | {"account": "default"} for line in lines],
    )
    [loop] = replay(file, "--config", write_json(tmp_path / "c.json5", config)).report["loops"]
    assert (loop["rule"], loop["suppressed"]) == ("pair_window", 10)


def test_a_line_of_facts_gets_the_hooks_advice(replay, tmp_path):
    edit_records(file := write_facts(POSTS, tmp_path), lambda lines: [*lines, lines[0] | {"tread": "t"}])
    assert "line 42: unknown field 'tread'; did you mean thread?" in replay(file).err


def test_facts_may_come_as_a_list_and_with_a_logs_own_fields(replay, tmp_path):
    lines = write_facts(POSTS, tmp_path).read_text("utf-8").splitlines()
    done = replay(
        write_json(tmp_path / "list.json", [json.loads(line) | {"level": "info"} for line in lines])
    )
    assert figures(done.report) == CLEAN
    assert done.err.count("'level' is no field of Facts") == 1


@pytest.mark.parametrize(
    ("form", "change", "problem"),
    [
        ("slack", {"type": "Message"}, 'record 1: type must be "message"'),
        ("discord", {"type": "default"}, "unknown type 'default'"),
        ("discord", {"timestamp": "2027-01-15T08:00:00"}, "with its offset"),
        ("discord", {"embeds": 5}, "record 1: a field is missing or has the wrong type"),
        ("element", {"origin_server_ts": int(START)}, "epoch milliseconds"),
        ("facts", {"timestamp": START * 1000}, "divide milliseconds by 1000"),
        ("facts", {"timestamp": None}, "line 1: timestamp required"),
    ],
)
def test_a_doubtful_record_is_not_guessed_at(replay, tmp_path, form, change, problem):
    edit_records(
        export := WRITERS[form](POSTS, tmp_path), lambda records: [records[0] | change, *records[1:]]
    )
    done = replay(export)
    assert (done.report["messages"], problem in done.err) == (40, True)
