"""Carries every SDK's requests over one aiohttp pool, which has no size limit and so no queue to time out in.

The SDKs never see a key. They read keys, accounts and extra headers from the environment, so of their headers only
those that describe the body are kept, and the rest come from the `Envelope` of the child that is calling.
"""

import asyncio
import json
import ssl
import urllib.request
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import aiohttp
import httpx2

from tierdown.decide.catalogue import Json
from tierdown.runtime.faults import Fault

_SDK_HEADERS = ("accept", "content-type", "anthropic-version")


class Envelope(NamedTuple):
    headers: Mapping[str, str]  # names in lower case
    query: bytes
    idle_timeout: float
    amend: Callable[[Json], None] | None = None  # changes the body in ways for which the library has no setting

    def __repr__(self) -> str:
        return "Envelope(...)"


ENVELOPE: ContextVar[Envelope] = ContextVar("envelope")


class Transport(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )
        self._tls: ssl.SSLContext | None = None
        self._proxies: dict[tuple[str, bytes], str | None] = {}
        self.client = httpx2.AsyncClient(transport=self, timeout=None, trust_env=False)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        envelope, url, body = ENVELOPE.get(), request.url, request.content
        if envelope.query:
            url = url.copy_with(query=b"&".join(filter(None, (url.query, envelope.query))))
        if envelope.amend:
            fields = json.loads(body)
            envelope.amend(fields)
            body = json.dumps(fields).encode()
        if url.scheme == "https" and not self._tls:
            self._tls = httpx2.create_ssl_context()
        with _as_faults(envelope.idle_timeout):
            async with asyncio.timeout(envelope.idle_timeout):
                response = await self._session.post(
                    str(url),
                    data=body,
                    headers={name: request.headers[name] for name in _SDK_HEADERS if name in request.headers}
                    | dict(envelope.headers),
                    timeout=aiohttp.ClientTimeout(sock_read=envelope.idle_timeout),
                    allow_redirects=False,  # a key must not follow one
                    ssl=self._tls or True,
                    proxy=self._proxy(url),
                )
        if 300 <= response.status < 400:
            response.release()
            raise Fault("rejected", f"HTTP {response.status}: the provider redirects this request. Check its base URL.")
        # aiohttp has already unpacked the body.
        headers = [header for header in response.raw_headers if header[0].lower() != b"content-encoding"]
        return httpx2.Response(response.status, headers=headers, stream=_Body(response, envelope.idle_timeout))

    async def aclose(self) -> None:
        await self._session.close()

    def _proxy(self, url: httpx2.URL) -> str | None:
        """aiohttp's own `trust_env` would look this up for every request, and send passwords from `.netrc` too."""
        origin = url.scheme, url.netloc
        if origin not in self._proxies:
            direct = urllib.request.proxy_bypass(url.netloc.decode())
            proxy = None if direct else urllib.request.getproxies().get(url.scheme)
            self._proxies[origin] = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        return self._proxies[origin]


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, idle_timeout: float) -> None:
        self._response = response
        self._idle_timeout = idle_timeout

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_faults(self._idle_timeout):
            while data := await self._response.content.readany():
                yield data

    async def aclose(self) -> None:
        self._response.release()  # closes the connection unless the body was read to its end


@contextmanager
def _as_faults(idle_timeout: float) -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise Fault("transient", f"The provider was silent for {idle_timeout:g} seconds.") from error
    except aiohttp.ClientError as error:
        raise Fault("transient", f"The connection to the provider failed: {error}") from error
