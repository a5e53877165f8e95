import asyncio
import gc
import json
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack

import pytest

from benchmarks.arena import scenarios
from benchmarks.arena.policies import Loopfuse
from benchmarks.arena.scoring import play
from benchmarks.ports import free_port
from loopfuse import ConfigError, Guard, Reason
from tests.rules.talk import Talk
from tests.support.messages import TURN_RULES_OFF, bot, own, person, protection
from tests.support.running import wait_until
from tests.support.stores import redis_server

HAMMER = """
import json, os, sys
from loopfuse import Facts, Guard

def hammer(guard):
    messages = [Facts("chat", "default", f"room{n % 2}", f"bot{n % 5}", "us", True, text="Hi") for n in range(500)]
    passed = [f"{facts.conversation} {facts.sender}" for facts in messages if guard.check(facts)]
    os.write(1, json.dumps(passed).encode() + b"\\n")

guard = Guard(json.loads(sys.argv[1]))
guard.status()
if sys.argv[2] == "fork":
    for _ in range(3):
        if not os.fork():
            hammer(guard)
            os._exit(0)
    hammer(guard)
    for _ in range(3):
        os.wait()
else:
    print("ready", flush=True)
    input()
    hammer(guard)
"""


def hammering(server, how):
    config = json.dumps({"store": {"url": server.url}, **protection(maxEventsPerWindow=120)})
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", HAMMER, config, how]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def passed_per_pair(outputs):
    return list(
        Counter(pair for text in outputs for line in text.splitlines() for pair in json.loads(line)).values()
    )


def talk_through(guard, clock):
    talk = Talk()
    talk.guard, talk.clock = guard, clock
    return talk


def test_four_processes_hammering_the_same_pairs_admit_exactly_the_budget(server):
    processes = [hammering(server, "wait") for _ in range(4)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 4
    for process in processes:
        print(file=process.stdin, flush=True)
    assert passed_per_pair(process.communicate()[0] for process in processes) == [120] * 10


def test_so_do_processes_forked_after_the_guard_was_made(server):
    assert passed_per_pair([hammering(server, "fork").communicate()[0]]) == [120] * 10


async def test_concurrent_tasks_in_two_processes_admit_the_budget_and_trip_once(process):
    guards, trips = [process(), process()], []
    for guard in guards:
        guard.on_trip(trips.append)
    verdicts = await asyncio.gather(
        *(guards[n % 2].acheck(bot(f"bot{n % 3}", id=str(n))) for n in range(300))
    )
    assert sum(map(bool, verdicts)) == 60
    assert len(trips) == 3


def test_a_message_that_two_processes_get_counts_once(process):
    one, other = process(maxEventsPerWindow=2), process(maxEventsPerWindow=2)
    verdicts = [(one.check(bot(id=str(n))), other.check(bot(id=str(n)))) for n in range(3)]
    assert [(bool(first), first == copy) for first, copy in verdicts] == [(True, True)] * 2 + [(False, True)]


def test_a_stop_outlasts_a_restart_and_a_person_lifts_it_from_any_process(process, clock):
    first = talk_through(process(), clock)
    assert first.loop("Thank you.") == 3
    first.guard.close()

    second, third = process(), process()
    assert second.check(bot(text="Thank you.")).reason is Reason.STALE_TURNS
    assert third.check(person()).allowed
    third.close()
    assert second.check(bot(text="Thank you.")).allowed


def test_status_and_release_see_every_process(process, clock):
    fast, slow, operator = process(), talk_through(process(), clock), process()
    slow.loop("Thank you.", conversation="room")
    assert not all(fast.check(bot("B", conversation="other")) for _ in range(21))

    status = operator.status()
    assert status.store == "shared"
    assert {(e.conversation, e.reason) for e in status.stopped} == {
        ("room", Reason.STALE_TURNS),
        ("other", Reason.PAIR_WINDOW),
    }
    assert operator.release(bot="B") == 1
    assert fast.check(bot("B", conversation="other")).allowed
    assert operator.release() == 1
    assert slow.hear("Thank you.").allowed


@pytest.mark.parametrize("scenario", scenarios.LOOPS + scenarios.WORK, ids=lambda s: s.__name__)
def test_the_arena_scores_the_same_when_two_processes_take_turns(server, scenario):
    class TakingTurns(Loopfuse):
        def __init__(self, room):
            self.guards = [Guard({"store": {"url": server.url}}, clock=lambda: room.now) for _ in range(2)]

        @property
        def guard(self):
            self.guards[0]._store.flush()  # on a virtual clock, no time passes for writing
            self.guards.reverse()
            return self.guards[0]

    shared, in_memory = play(scenario, TakingTurns, 7000), play(scenario, Loopfuse, 7000)
    assert (shared.wasted, shared.delivered) == (in_memory.wasted, in_memory.delivered)


def test_an_uncontended_decision_is_one_command(process, server):
    guard = process()
    server.client.config_resetstat()
    for n in range(10):
        guard.check(bot(id=str(n), text="Hello"))
    sent = {name: stat["calls"] for name, stat in server.client.info("commandstats").items()}
    inside_the_script = {"cmdstat_get": 10, "cmdstat_getrange": 20, "cmdstat_pttl": 20, "cmdstat_set": 20}
    assert sent == {"cmdstat_eval": 10, "cmdstat_config|resetstat": 1, **inside_the_script}


def test_keys_expire_carry_the_format_and_hold_no_text(process, server):
    guard = process()
    guard.check(bot(id="1", text="confidential words"))
    guard.observe(own(id="2", text="confidential answer"))
    guard.close()
    names = server.client.keys()
    assert all(name.startswith(b"loopfuse:1:") for name in names)
    assert sorted(round(server.client.ttl(name), -1) for name in names) == [660, 7 * 86400]
    assert not any(b"confidential" in server.client.get(name) for name in names)


def test_a_released_stop_is_remembered_for_as_long_as_a_stale_copy_could_bring_it_back(process, server):
    stale, current = (process(cooldownSeconds=9000, **TURN_RULES_OFF) for _ in range(2))
    assert not all(stale.check(bot()) for _ in range(21))
    assert current.release() == 1
    assert current.check(bot()).allowed
    assert [server.client.ttl(name) > 9000 for name in server.client.scan_iter()] == [True]


def test_a_value_that_something_else_wrote_is_replaced(process, server):
    process().check(bot())
    for name in server.client.scan_iter():
        server.client.set(name, "not ours at all")
    guard = process()
    assert guard.status().tracked == 0
    guard.observe(person())
    assert sum(guard.check(bot()).allowed for _ in range(30)) == 20
    assert len(process().status().stopped) == 1


def test_a_record_that_was_evicted_here_comes_back_from_the_server(server, clock):
    guard = Guard({"store": {"url": server.url}}, clock=clock, max_entries=2)
    assert sum(guard.check(bot(conversation=str(n % 3))).allowed for n in range(61)) == 60


def test_a_guard_can_be_kept_off_its_configs_store(server):
    guard = Guard({"store": {"url": server.url}}, use_store=False)
    guard.check(bot())
    assert (guard.status().store, server.client.keys()) == ("memory", [])


def test_a_guard_that_is_dropped_leaves_no_thread(server):
    gc.collect()
    before = set(threading.enumerate())
    Guard({"store": {"url": server.url}}).check(bot())
    wait_until(lambda: set(threading.enumerate()) <= before, "its thread to end")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("loopfuse.core.shared.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "msgpack", None)
    with pytest.raises(ConfigError, match=r'store.url needs msgpack.*pip install "loopfuse\[redis\]"'):
        Guard({"store": {"url": "redis://127.0.0.1:1"}})


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("redis://u:12#ter2@127.0.0.1", "%23"),
        ("redis://u:12/ter2@127.0.0.1", "%2F"),
        ("redis://127.0.0.1/ter2", "such as /0"),
        ("rediss://127.0.0.1?ssl_ca_cert=ter2", "ssl_ca_certs"),
    ],
)
def test_a_mistaken_address_is_refused_without_being_quoted(url, advice):
    with pytest.raises(ConfigError, match=advice) as refusal:
        Guard({"store": {"url": url}})
    assert "ter2" not in str(refusal.value)


def test_the_documented_permissions_are_enough(process, server, clock):
    commands = "+del +eval +get +getrange +mget +pttl +set +scan +select"
    server.client.execute_command("ACL SETUSER", *f"few on >pw ~loopfuse:* {commands}".split())
    talk = talk_through(process(f"redis://few:pw@127.0.0.1:{server.port}/3"), clock)
    talk.loop("Thank you.")
    assert (talk.guard.release(), talk.guard.status().store) == (1, "shared")


def test_a_valkey_address_with_a_password(process):
    with redis_server("--requirepass", "s3/cret") as locked:
        guard = process(f"valkey://:s3%2Fcret@127.0.0.1:{locked.port}/2")
        guard.check(bot())
        assert guard.status().store == "shared"
        guard.close()


def test_tls(process, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    options = ["--tls-port", str(port), "--tls-auth-clients", "no"]
    with redis_server(*options, "--tls-key-file", key, "--tls-cert-file", certificate):
        address = f"rediss://127.0.0.1:{port}"
        assert process(f"{address}?ssl_ca_certs={certificate}").status().store == "shared"
        assert process(address).status().store == "unreachable"


def test_a_cluster_of_three(process):
    with ExitStack() as stack:
        buses = [str(free_port()) for _ in range(3)]
        nodes = [
            stack.enter_context(redis_server("--cluster-enabled", "yes", "--cluster-port", bus))
            for bus in buses
        ]
        for node, slots in zip(nodes, [(0, 5000), (5001, 11000), (11001, 16383)], strict=True):
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_until(
            lambda: all(node.client.cluster("info")["cluster_state"] == "ok" for node in nodes), "the cluster"
        )
        guards = [process(node.url, maxEventsPerWindow=4) for node in nodes]
        assert all(guard.status().store == "shared" for guard in guards)
        verdicts = [guards[n % 3].check(bot(conversation=f"{{{n % 20}}}", text="Hi")) for n in range(120)]
        assert sum(map(bool, verdicts)) == 80
        assert all(node.client.dbsize() for node in nodes)
        assert len(guards[0].status().stopped) == guards[1].release() == 20
        assert guards[2].check(bot(conversation="{0}")).allowed

        # The node in the first guard's address fails, and its slots move.
        nodes[0].kill()
        new_owner = nodes[1].client.execute_command("CLUSTER MYID")
        for node in nodes[1:]:
            with node.client.pipeline(transaction=False) as moves:
                for slot in range(5001):
                    moves.execute_command("CLUSTER SETSLOT", slot, "NODE", new_owner)
                moves.execute()
        assert all(guards[0].check(bot(conversation=f"new{n}")) for n in range(20))
        wait_until(lambda: guards[0].status().store == "shared", "sharing to resume")


def test_people_cost_the_server_nothing_while_the_turn_rules_are_off(process, server):
    guard = process(**TURN_RULES_OFF)
    guard.check(person())
    guard.close()
    assert "cmdstat_eval" not in server.client.info("commandstats")
