"""Refuses every connection but those to the stand-ins, and notes each attempt, since a client may swallow the error."""

import os
import socket
import tempfile
from contextlib import ExitStack, contextmanager
from unittest import mock
from urllib.parse import urlsplit

import curl_cffi
import yfinance

HOST = "127.0.0.1"
ports = set()


@contextmanager
def only_stand_ins():
    """Gives the list of the addresses that were refused."""
    refused = []

    def check(host, port):
        if host != HOST or int(port or 0) not in ports:
            refused.append(f"{host}:{port}")
            raise PermissionError(f"{host}:{port} is not a stand-in")

    def checked_connect(connect):
        def method(self, address):
            if self.family in (socket.AF_INET, socket.AF_INET6):
                check(*address[:2])
            return connect(self, address)

        return method

    def getaddrinfo(host, port, *rest, usual=socket.getaddrinfo, **options):
        check(host, port)
        return usual(host, port, *rest, **options)

    def setopt(self, option, value, usual=curl_cffi.Curl.setopt):
        """libcurl opens its own sockets, past Python's."""
        if option in (curl_cffi.CurlOpt.URL, curl_cffi.CurlOpt.PROXY) and value:
            address = urlsplit(os.fsdecode(value))
            check(address.hostname, address.port)
        return usual(self, option, value)

    with ExitStack() as stack:
        for name in ("connect", "connect_ex"):
            stack.enter_context(
                mock.patch.object(socket.socket, name, checked_connect(getattr(socket.socket, name)))
            )
        stack.enter_context(mock.patch.object(socket, "getaddrinfo", getaddrinfo))
        stack.enter_context(mock.patch.object(curl_cffi.Curl, "setopt", setopt))
        own = ("FXSIM_BINANCE_", "OANDA_")  # the user's real credentials stay out too
        kept = {
            k: v for k, v in os.environ.items() if not (k.lower().endswith("_proxy") or k.startswith(own))
        }
        stack.enter_context(mock.patch.dict(os.environ, kept, clear=True))
        yield refused


_cache = tempfile.TemporaryDirectory()
yfinance.set_tz_cache_location(_cache.name)  # made-up symbols must not get into the user's own cache
