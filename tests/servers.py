"""A real web server on loopback, which counts what it sends and can be made to fail."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        path = server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        fault = server.faults.pop() if server.faults else None
        if isinstance(fault, int) or not path.is_file():
            self.send_error(fault or 404)
            return
        size = path.stat().st_size
        asked = server.takes_ranges and re.fullmatch(
            r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""
        )
        start, stop = (int(asked[1]), min(size, int(asked[2] or size) + 1)) if asked else (0, size)
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(stop - start))
        self.send_header("ETag", f'"{path.stat().st_mtime_ns}"')
        for header in server.headers.items():
            self.send_header(*header)
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        self.end_headers()
        if self.command == "GET":
            self.close_connection = fault == "hang up"
            server.sent.append(count := (stop - start) // (2 if self.close_connection else 1))
            with path.open("rb") as file, suppress(ConnectionError):
                file.seek(start)
                self.wfile.write(file.read(count))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.sent, server.faults, server.takes_ranges = folder, [], [], True
        server.headers = {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
