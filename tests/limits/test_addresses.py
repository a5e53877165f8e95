import pytest
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict

from loopfuse.core.limits import ProxyRefused, client_address, client_key, is_loopback

PROXY, CLIENT = "10.0.0.1", "203.0.113.9"
TRUSTED = ["10.0.0.0/8", "fd00::1"]


def via_proxy(chain):
    return client_address(PROXY, {"X-Forwarded-For": chain}, TRUSTED)


@pytest.mark.parametrize(
    ("address", "key"),
    [
        ("1.2.3.4", "1.2.3.4"),
        ("::ffff:1.2.3.4", "1.2.3.4"),
        ("::FFFF:102:304", "1.2.3.4"),
        ("2001:0DB8:0:1:2:3:4:5", "2001:db8:0:1::/64"),
        ("fe80::1%eth0", "fe80::/64"),
        ("::1", "::1"),
        ("1.2.3.4:5000", "1.2.3.4"),
        ("[2001:db8::1]:5000", "2001:db8::/64"),
        ("maya@example.org", "maya@example.org"),
        (None, "unknown"),
        ("", "unknown"),
    ],
)
def test_keys(address, key):
    assert client_key(address) == key


@given(st.ip_addresses().map(str) | st.text())
def test_a_key_is_its_own_key(address):
    key = client_key(address)
    assert (client_key(key), is_loopback(key)) == (key, is_loopback(address))
    assert key.isascii() and key.isprintable() and len(key) <= 64


@pytest.mark.parametrize(
    ("peer", "trusted", "address"),
    [
        ("127.0.0.1", ["127.0.0.1"], "127.0.0.1"),
        (f"::ffff:{CLIENT}", TRUSTED, CLIENT),
        ("2001:DB8::5", [], "2001:db8::5"),
        (None, TRUSTED, "unknown"),
    ],
)
def test_without_forwarding_headers_the_peer_is_the_client(peer, trusted, address):
    assert client_address(peer, {"Host": "gateway"}, trusted) == address


@pytest.mark.parametrize("peer", ["127.0.0.1", CLIENT, None])
@pytest.mark.parametrize("header", ["Forwarded", "x-real-ip", "X-Forwarded-For", "X-FORWARDED-PROTO"])
@pytest.mark.parametrize("value", ["", "198.51.100.7"])
def test_forwarding_headers_from_anyone_untrusted_are_refused(peer, header, value):
    with pytest.raises(ProxyRefused) as refused:
        client_address(peer, {header: value}, TRUSTED, allow_real_ip_fallback=True)
    error = refused.value.wire["error"]
    assert (refused.value.status, error["type"]) == (403, "proxy_attribution_required")
    assert error["message"].startswith("Proxy client attribution is required. ")
    assert "gateway.trustedProxies" in error["message"]


@pytest.mark.parametrize(
    ("chain", "address"),
    [
        (f"1.1.1.1, {CLIENT}", CLIENT),
        (f"junk,{CLIENT} , 10.9.9.9, 127.0.0.1, [fd00::1]:80, ::ffff:10.0.0.2", CLIENT),
        (f"{CLIENT}:4711", CLIENT),
        (f"[::ffff:{CLIENT}]", CLIENT),
        ("[2001:db8::7]:443", "2001:db8::7"),
        ("2001:db8::7:443", "2001:db8::7:443"),
        ("1.1.1.1, fd00::2", "fd00::2"),  # trust goes by address, not by /64
    ],
)
def test_the_chain_is_walked_from_the_right(chain, address):
    assert via_proxy(chain) == address


@pytest.mark.parametrize("entry", ["unknown", "", "1.2.3.4:x", "2001:db8::/64", "[1.2.3.4"])
def test_an_unreadable_entry_does_not_expose_the_one_to_its_left(entry):
    with pytest.raises(ProxyRefused, match="not an IP address"):
        via_proxy(f"1.1.1.1, {entry}")


def test_a_repeated_header_is_one_chain():
    headers = CIMultiDict([("X-Forwarded-For", "1.1.1.1"), ("x-forwarded-for", CLIENT)])
    assert client_address(PROXY, headers, TRUSTED) == CLIENT


@pytest.mark.parametrize(
    "headers",
    [{}, {"X-Forwarded-For": "127.0.0.1, 10.0.0.2"}, {"Forwarded": f"for={CLIENT}"}, {"X-Real-IP": CLIENT}],
)
def test_a_proxy_that_names_no_client_is_refused(headers):
    with pytest.raises(ProxyRefused, match="X-Forwarded-For"):
        client_address(PROXY, headers, TRUSTED)


def test_x_real_ip_is_a_last_resort_and_never_loopback():
    def resolve(headers):
        return client_address(PROXY, headers, TRUSTED, allow_real_ip_fallback=True)

    assert resolve({"X-Real-IP": CLIENT}) == CLIENT
    assert resolve({"X-Real-IP": "1.1.1.1", "X-Forwarded-For": CLIENT}) == CLIENT
    for headers in ({"X-Real-IP": "::1"}, {"X-Real-IP": CLIENT, "X-Forwarded-For": "junk"}):
        with pytest.raises(ProxyRefused):
            resolve(headers)


@pytest.mark.parametrize(("peer", "listed"), [(f"::ffff:{PROXY}", PROXY), (PROXY, "::ffff:10.0.0.0/104")])
def test_a_proxy_is_known_in_either_spelling(peer, listed):
    assert client_address(peer, {"X-Forwarded-For": CLIENT}, [listed]) == CLIENT


chains = st.lists(st.ip_addresses().map(str) | st.text() | st.just("127.0.0.1"), max_size=4).map(",".join)


@given(chains)
def test_nothing_that_a_client_writes_changes_its_address(forged):
    assert via_proxy(f"{forged}, {CLIENT}") == CLIENT


@given(chains)
def test_any_chain_gives_a_remote_address_or_a_refusal(chain):
    try:
        address = via_proxy(chain)
    except ProxyRefused:
        return
    assert not is_loopback(address)
    assert address != "unknown"
