"""One connection's failure stays its own."""

import pickle
import select
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

pytest.importorskip("daskvid.yarn.compat", exc_type=ImportError)

from daskvid.yarn.compat import new_credentials
from daskvid.yarn.tls import dask_security


@pytest.fixture
def connect():
    security = pickle.loads(pickle.dumps(dask_security(new_credentials())))  # as a worker gets it
    server = security.get_listen_args("scheduler")["ssl_context"]
    client = security.get_connection_args("worker")["ssl_context"]

    def pair():
        with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
            far = pool.submit(client.wrap_socket, socket.create_connection(listener.getsockname()))
            near = server.wrap_socket(listener.accept()[0], server_side=True)
            return sockets.enter_context(near), sockets.enter_context(far.result())

    with ExitStack() as sockets:
        yield pair


def test_a_lost_peer_does_not_break_another_connection(connect):
    healthy, _ = connect()
    healthy.setblocking(False)
    doomed, peer = connect()
    peer.shutdown(socket.SHUT_RDWR)  # how Dask hangs up: here with data unread, and no goodbye
    peer.close()
    select.select([doomed], [], [], 5)
    with suppress(ConnectionError):  # the system decides whether this fails or finds the end
        doomed.recv(1)

    with pytest.raises(ssl.SSLWantReadError):
        healthy.recv(1)
