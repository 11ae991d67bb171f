"""Messages as events, and syslog on real sockets."""

import socket
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsql.connectors.streaming import Messages
from opsql.connectors.syslog.framing import MAX_MESSAGE_BYTES, Frames
from opsql.engine.flows.messages import events_of
from opsql.errors import OperationalError
from tests.support.services import free_ports


def parsed(bodies):
    messages = Messages()
    for number, body in enumerate(bodies):
        messages.add(body, "s", number=str(number))
    rows = [row for batch, _ in events_of(messages) for row in batch.to_pylist()]
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def test_a_message_is_one_event_however_many_lines_it_has():
    assert parsed([b'{\n "a": 1\n}\n', b"", b"boom\n  at x\n", b"[1]", b"\xff\n{"]) == [
        {"a": 1, "number": "0"},
        {"message": "boom\n  at x", "number": "2"},
        {"message": "[1]", "number": "3"},
        {"message": "\\xff\n{", "number": "4"},
    ]


PIECES = [b"\n", b"\r", b" ", b"\t", b"\x0c", b"\0", b"\xff", b"\xc2\xa0", b"{}", b"{", b'{"a":1}']


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=3).map(b"".join), max_size=6))
def test_only_blank_messages_give_no_event(bodies):
    filled = [str(number) for number, body in enumerate(bodies) if body.strip(b" \t\r\n")]
    assert [event["number"] for event in parsed(bodies)] == filled


@given(st.integers(1, 50))
def test_both_framings_are_read_wherever_the_stream_is_cut(size):
    stream, frames = b"<1>a\n7 <2>b\nc\n404 not found\n4 <3>dend", Frames()
    found = [f for at in range(0, len(stream), size) for f in frames.feed(stream[at : at + size])]
    assert found == [b"<1>a\n", b"<2>b\nc\n", b"404 not found\n", b"<3>d"]
    assert frames.rest() == b"end"


@pytest.mark.parametrize("opening", [b"", b"%d " % (MAX_MESSAGE_BYTES + 4)])
def test_a_message_over_the_limit_is_kept_in_pieces(opening):
    body = b"<1>" + b"x" * MAX_MESSAGE_BYTES + b"\n"
    pieces = Frames().feed(opening + body + b"<2>next\n")
    assert pieces == [body[:MAX_MESSAGE_BYTES], b"xxx\n", b"<2>next\n"]


@pytest.fixture
def address(home):
    (port,) = free_ports(1)
    home.source = (
        f"source = {{ type = 'syslog', tcp = '127.0.0.1:{port}', udp = '127.0.0.1:{port}' }}"
    )
    return "127.0.0.1", port


def test_syslog_gets_its_fields_over_tcp_and_udp(home, address):
    home.configure(home.source)
    with home.start():
        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.sendto(b"<34>1 2024-03-01T10:00:00Z web1 su - - - failed\n", address)
        home.values("message", 1)
        tcp = socket.create_connection(address)
        tcp.sendall(
            b"<13>Mar  1 10:00:01 web2 cron[7]: ran\r\n<13>Mar  1 10:00:02 web2 cron[7]: cu"
        )
    tcp.close()
    first, *others = home.rows()
    assert (first["_time"].isoformat(), first["__source__"]) == (
        "2024-03-01T10:00:00+00:00",
        address[0],
    )
    assert "web1" in first.values()
    assert [row["message"].rpartition(" ")[2] for row in others] == ["ran", "cu"]


def test_syslog_waits_on_disk_while_a_sink_is_down(home, address, monkeypatch):
    def refuse(*_, **__):
        raise OperationalError("down")

    home.configure(home.source, 'e_multiline(start=r"^\\S", timeout=0.05)')
    sent = []
    with monkeypatch.context() as patch:
        patch.setattr(home.engine.store.store, "append", refuse)
        with home.start() as flow, socket.create_connection(address) as tcp:
            while flow.waiting_batches < 5:
                sent.append(f"{len(sent)}\n more")
                tcp.sendall(f"{sent[-1]}\n".encode())
                time.sleep(0.05)
    home.start()
    assert home.values("message", len(sent)) == sent


def test_a_port_in_use_is_named(home, address):
    home.configure(home.source)
    with socket.create_server(address), pytest.raises(OperationalError, match="cannot listen on"):
        home.start()
