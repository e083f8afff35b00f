"""Mutual TLS between Dask's processes, with the credentials that skein gives every container."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from distributed import Security

if TYPE_CHECKING:
    from daskvid.yarn.compat import skein

_ROLES = ("client", "scheduler", "worker")


def dask_security(credentials: skein.Security) -> Security:
    """Return a Dask `Security` that presents `credentials` and trusts nothing else."""
    cert, key = (credentials._get_bytes(part).decode() for part in ("cert", "key"))
    return _Security(
        require_encryption=True,
        tls_ca_file=cert,
        **{f"tls_{role}_cert": cert for role in _ROLES},
        **{f"tls_{role}_key": key for role in _ROLES},
    )


class _Security(Security):
    def _get_tls_context(self, tls: Any, purpose: ssl.Purpose) -> ssl.SSLContext:
        context = super()._get_tls_context(tls, purpose)
        context.sslsocket_class = _Socket
        return context


class _Socket(ssl.SSLSocket):
    """A socket whose failure does not spread to the others on its thread.

    When a peer vanishes, CPython can leave the system error in OpenSSL's queue for the thread
    (python/cpython#148594). The next read that would block, on any connection, then raises it, so
    one lost worker would cut the scheduler off from healthy ones.
    """

    def read(self, *args: Any, **kwargs: Any) -> Any:
        with self._leaving_no_error():
            return super().read(*args, **kwargs)

    def send(self, *args: Any, **kwargs: Any) -> int:
        with self._leaving_no_error():
            return super().send(*args, **kwargs)

    def do_handshake(self, block: bool = False) -> None:
        with self._leaving_no_error():
            super().do_handshake(block)

    @contextmanager
    def _leaving_no_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not isinstance(error, ssl.SSLError):  # CPython empties the queue for those
                # Python has no call that just empties it, but a refused cipher list does.
                with suppress(ssl.SSLError):
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")
            raise
