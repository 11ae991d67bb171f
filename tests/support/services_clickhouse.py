"""ClickHouse's HTTP interface in front of chdb, which cannot listen. Run with a port and a folder.

The engine is real. Users, query ids and the framing of replies are this file's imitation.
"""

import base64
import re
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from urllib.parse import parse_qsl, urlsplit

import chdb

PASSWORD = "s3cret-word"
TRUNCATING = "max_rows_to_read = 100, read_overflow_mode = 'break'"
PROFILES = {
    "default": None,
    "reader": "readonly = 1",
    "truncated": TRUNCATING,
    "truncated_reader": f"{TRUNCATING}, readonly = 1",
}
"""The settings of each user. All but `default` sign in with PASSWORD."""

NOT_SETTINGS = re.compile(
    "query|query_id|database|session_.*|.*http.*|wait_end_of_query|client_protocol_version"
)
EXCEPTION_TAG = "abcdefghijklmnop"
ARROW_END = b"\xff\xff\xff\xff\0\0\0\0"


class Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.reply(200, b"Ok.\n")

    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query))
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        credentials = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode()
        user, _, password = (credentials or "default:").partition(":")
        if user not in PROFILES or password != ("" if user == "default" else PASSWORD):
            refusal = f"Code: 516. DB::Exception: {user}: Authentication failed."
            return self.reply(403, f"{refusal} (AUTHENTICATION_FAILED)".encode())
        connection = chdb.connect(self.server.folder)
        try:
            if PROFILES[user]:
                connection.query(f"SET {PROFILES[user]}")
            if "database" in options:
                connection.query(f"USE `{options['database']}`")
            for name, value in options.items():
                if not NOT_SETTINGS.fullmatch(name):
                    connection.query(f"SET {name} = '{value}'")
            self.answer(connection, with_query_id(sql, options.get("query_id", "")))
        except chdb.ChdbError as error:
            self.reply(500, message_of(error))
        except OSError:
            self.close_connection = True
        finally:
            connection.close()

    def answer(self, connection, sql):
        if not sql.rstrip().endswith("FORMAT ArrowStream"):
            return self.reply(200, connection.query(sql, "TabSeparated").bytes())
        pieces = one_arrow_stream(connection, sql.rstrip().removesuffix("FORMAT ArrowStream"))
        first = next(pieces)
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("X-ClickHouse-Exception-Tag", EXCEPTION_TAG)
        self.end_headers()
        try:
            for piece in chain([first], pieces, [b""]):
                self.send_chunk(piece)
        except chdb.ChdbError as error:
            # After a 200 the server appends its message, and hangs up without the last chunk.
            message, tag = message_of(error) + b"\n", EXCEPTION_TAG.encode()
            trailer = b"\r\n__exception__\r\n%b\r\n%b%d %b\r\n__exception__\r\n"
            self.send_chunk(trailer % (tag, message, len(message), tag))
            self.close_connection = True

    def send_chunk(self, piece):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

    def reply(self, status, body):
        self.send_response(status)
        if status != 200 and (code := re.match(rb"Code: (\d+)", body)):
            self.send_header("X-ClickHouse-Exception-Code", code[1].decode())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def with_query_id(sql, query_id):
    """chdb picks its own ids, so the client's rides in a comment, where a real KILL finds it."""
    if killed := re.match(r"KILL QUERY WHERE query_id = '([\w-]+)'", sql):
        return f"KILL QUERY WHERE startsWith(query, '/* {killed[1]} */') ASYNC"
    return f"/* {query_id} */ {sql}"


def one_arrow_stream(connection, sql):
    """chdb makes a whole stream of each block, where the server makes one of them all."""
    streams = (block.bytes() for block in connection.send_query(sql, "ArrowStream"))
    first = next(streams, None) or no_rows(connection, sql)
    yield first.removesuffix(ARROW_END)
    for stream in streams:
        schema_size = 8 + int.from_bytes(stream[4:8], "little")
        yield stream[schema_size:].removesuffix(ARROW_END)
    yield ARROW_END


def no_rows(connection, sql):
    return connection.query(f"SELECT * FROM ({sql}) LIMIT 0", "ArrowStream").bytes()


def message_of(error):
    return str(error)[max(str(error).find("Code: "), 0) :].encode()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Front)
    server.folder = sys.argv[2]
    # The engine lives as long as one connection does.
    engine = chdb.connect(server.folder)
    server.serve_forever()
