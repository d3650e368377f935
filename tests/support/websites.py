"""Web servers on loopback, with real TLS under a certificate authority made for the test."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NAMES = ("open.test", "other.test", "closed.test")
"""The names on the certificate, besides 127.0.0.1."""


async def resolve_to_loopback(host, port):
    return ["127.0.0.1"]


class Website:
    def __init__(self, scheme):
        self.scheme = scheme
        self.port = None
        self.routes = {}
        self.requests = []

    def url(self, path="/", host="127.0.0.1"):
        return f"{self.scheme}://{host}:{self.port}{path}"

    def page(self, path, body=b"", *, kind="text/plain", status=200, headers=None):
        async def answer(request):
            content = body.encode() if isinstance(body, str) else body
            return web.Response(
                body=content, status=status, headers={"Content-Type": kind, **(headers or {})}
            )

        self.routes[path] = answer
        return self.url(path)

    def redirect(self, path, location, status=302):
        return self.page(path, status=status, headers={"Location": location})

    async def handle(self, request):
        self.requests.append(Received(request, await request.read()))
        if request.path not in self.routes:
            raise web.HTTPNotFound
        return await self.routes[request.path](request)


class Received:
    def __init__(self, request, body):
        self.method, self.query, self.headers, self.body = (
            request.method,
            request.query,
            request.headers,
            body,
        )


class Websites:
    """`async with Websites(folder) as websites`. Clients trust them by `SSL_CERT_FILE=websites.ca_file`."""

    def __init__(self, folder):
        self.ca_file = str(folder / "ca.pem")
        self._tls = _issue(folder / "ca.pem", folder / "server.pem")
        self._runners = []

    async def start(self, scheme="https"):
        website = Website(scheme)
        runner = web.ServerRunner(web.Server(website.handle, handler_cancellation=True), shutdown_timeout=1)
        await runner.setup()
        self._runners.append(runner)
        await web.TCPSite(
            runner, "127.0.0.1", 0, ssl_context=self._tls if scheme == "https" else None
        ).start()
        website.port = runner.addresses[0][1]
        return website

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        for runner in self._runners:
            await runner.cleanup()


def _issue(ca_file, server_file):
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())

    def certificate(name, public_key, *extensions):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=Test CA"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=public_key,
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime.now(UTC) - timedelta(days=1),
            not_valid_after=datetime.now(UTC) + timedelta(days=1),
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(public_key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    ca_file.write_bytes(
        certificate("Test CA", ca_key.public_key(), x509.BasicConstraints(True, 0), signs_certificates)
    )
    names = x509.SubjectAlternativeName([*map(x509.DNSName, NAMES), x509.IPAddress(ip_address("127.0.0.1"))])
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    server_file.write_bytes(certificate("Test server", key.public_key(), names) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(server_file)
    return tls


@pytest.fixture
async def websites(tmp_path, environ):
    async with Websites(tmp_path) as websites:
        environ["SSL_CERT_FILE"] = websites.ca_file
        yield websites


@pytest.fixture
async def website(websites):
    return await websites.start()
