"""TLS and proxies, with a certificate made for the test."""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.engines.native.rig import ANTHROPIC, COMPLETIONS
from tierdown.engines.faults import Fault
from tierdown.testing import call


@pytest.fixture
def certificate(tmp_path):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=t"), datetime.now(UTC)
    day = timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "own.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


@pytest.fixture
async def https(rig, certificate):
    """Puts TLS before the scripted server. Yields a function that sends the rig there and lists the connections."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    connections = []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.transport.abort()

    async def relay(reader, writer):
        connections.append(asyncio.current_task())
        behind_reader, behind_writer = await asyncio.open_connection("127.0.0.1", urlsplit(rig.server.url).port)
        await asyncio.gather(copy(reader, behind_writer), copy(behind_reader, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as front:

        def point(api, host="127.0.0.1"):
            address = f"https://{host}:{front.sockets[0].getsockname()[1]}"
            rig.access["base_url"] = rig.server.base_url(api).replace(rig.server.url, address)
            return connections

        yield point
        await rig.engine.aclose()
        await asyncio.gather(*connections)


async def fault_of(rig, api):
    with pytest.raises(Fault) as raised:
        await rig.run(api)
    assert not rig.server.requests
    return raised.value


async def test_turns_share_one_tls_connection(rig, api, https, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    connections = https(api)
    rig.server.script(call("read", path="a"), "Done.")
    assert await rig.run(api) == "Done."
    assert len(connections) == 1


async def test_an_unknown_authority_is_not_tried_again(rig, api, https):
    https(api)
    fault = await fault_of(rig, api)
    assert fault.kind == "rejected"
    assert "self" in fault.message
    assert "SSL_CERT_FILE" in fault.message


async def test_a_certificate_for_another_host_is_refused(rig, https, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    https(ANTHROPIC, "localhost")
    fault = await fault_of(rig, ANTHROPIC)
    assert fault.kind == "rejected"
    assert "mismatch" in fault.message


@pytest.mark.parametrize("content", [None, "no certificate"])
async def test_an_unusable_certificate_file_is_named(rig, api, https, tmp_path, monkeypatch, content):
    if content:
        (tmp_path / "bad.pem").write_text(content)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "bad.pem"))
    https(api)
    fault = await fault_of(rig, api)
    assert fault.kind == "engine"
    assert "SSL_CERT_FILE" in fault.message


async def test_plain_http_needs_no_certificates(rig, api, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    rig.server.script("Done.")
    assert await rig.run(api) == "Done."


@pytest.mark.parametrize("proxy", ["ftp://me:password@{}", "http://me:password@{}x"])
async def test_an_unusable_proxy_is_named_without_its_password(rig, monkeypatch, proxy):
    monkeypatch.setenv("HTTP_PROXY", proxy.format(urlsplit(rig.server.url).netloc))
    monkeypatch.delenv("NO_PROXY")
    fault = await fault_of(rig, COMPLETIONS)
    assert (fault.kind, fault.message) == ("engine", "HTTP_PROXY must name an HTTP proxy, as in http://host:port.")


async def test_a_proxy_that_fails_is_not_taken_for_the_provider(rig, https, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", rig.server.url)  # it serves no CONNECT
    monkeypatch.delenv("NO_PROXY")
    https(COMPLETIONS)
    assert "through the proxy failed" in (await fault_of(rig, COMPLETIONS)).message
