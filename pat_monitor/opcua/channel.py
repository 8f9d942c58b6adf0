"""Opening a secure channel to a server that has proved who it is."""

import asyncio
import os
import socket
from pathlib import Path
from typing import Any, cast

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies as policies
from asyncua.crypto.uacrypto import x509_from_der
from asyncua.ua.uaerrors import UaError, UaStatusCodeError
from cryptography import exceptions, x509
from cryptography.hazmat.primitives.serialization import Encoding

from pat_monitor.config.servers import Server
from pat_monitor.errors import InputError
from pat_monitor.opcua import trust
from pat_monitor.opcua.decoding import DecodeError
from pat_monitor.opcua.wire import Wire

# Strongest first. The deprecated Basic128Rsa15 and Basic256 are never used.
POLICIES: tuple[Any, ...] = (
    policies.SecurityPolicyAes256Sha256RsaPss,
    policies.SecurityPolicyBasic256Sha256,
    policies.SecurityPolicyAes128Sha256RsaOaep,
)
_NO_SECURITY: Any = policies.SecurityPolicyNone
MODES = {
    "encrypt": ua.MessageSecurityMode.SignAndEncrypt,
    "sign": ua.MessageSecurityMode.Sign,
    "none": ua.MessageSecurityMode.None_,
}
FAULTS = (OSError, UaError, DecodeError, InputError, exceptions.InvalidSignature)
LOGIN_REFUSED = ("BadUserAccessDenied", "BadIdentityTokenRejected", "BadIdentityTokenInvalid")
SERVER_FULL = ("BadTooManySessions", "BadMaxConnectionsReached", "BadLicenseLimitsExceeded")
TOO_MUCH = ("BadTooManyOperations", "BadResponseTooLarge", "BadEncodingLimitsExceeded")
_CONNECTION_ENDED = (
    "BadSessionIdInvalid",
    "BadSessionClosed",
    "BadSessionNotActivated",
    "BadSecureChannelIdInvalid",
    "BadSecureChannelClosed",
    "BadSecureChannelTokenUnknown",
    "BadTcpSecureChannelUnknown",
)


def status_name(code: int) -> str:
    return str(ua.StatusCode(ua.UInt32(code & 0xFFFF_0000)).name)


def ends_connection(error: BaseException) -> bool:
    """Whether a refusal is about the session or its channel, and so says nothing of the request."""
    return isinstance(error, UaStatusCodeError) and status_name(error.code) in _CONNECTION_ENDED


def explain(error: BaseException) -> str:
    """Say what went wrong with a server, and what to do where that is known."""
    if isinstance(error, UaStatusCodeError):
        name = status_name(error.code)
        if name in LOGIN_REFUSED:
            return (
                f"the server refused the login ({name}); check the user and password, or the user certificate"
            )
        if name.startswith("BadCertificate") or name == "BadSecurityChecksFailed":
            return f"the server refused our certificate ({name}); add it to the server's trust list"
        if name in SERVER_FULL:
            return f"the server has no session to spare ({name}); close another client, or raise its limit"
        return f"the server answered {name}"
    if isinstance(error, TimeoutError):
        return "the server did not answer in time"
    if isinstance(error, socket.gaierror):
        return f"the host name was not found ({error.strerror})"
    if isinstance(error, OSError):
        return os.strerror(error.errno).lower() if error.errno else str(error) or "the connection was closed"
    if isinstance(error, DecodeError):
        return f"the server sent a malformed message ({error})"
    if isinstance(error, exceptions.InvalidSignature):
        return "the server's signature is wrong"
    return str(error) or type(error).__name__


def new_client(server: Server) -> Client:
    client = Client(server.url, timeout=server.timeout_s)
    client.name = client.description = "pat-monitor"
    client.product_uri = client.application_uri = "urn:pat-monitor"
    client.uaclient.pre_request_hook = None
    return client


async def open_channel(client: Client, server: Server, policy: Any) -> Wire:
    wire, url = Wire(server.timeout_s, policy), client.server_url
    async with asyncio.timeout(server.timeout_s):
        await asyncio.get_running_loop().create_connection(lambda: wire, url.hostname or "", url.port or 4840)
    client.security_policy, client.uaclient.protocol = policy, wire
    try:
        await client.send_hello()
        await client.open_secure_channel()
    except BaseException:
        wire.abort()
        raise
    return wire


async def close_channel(wire: Wire) -> None:
    if wire.transport and not wire.transport.is_closing():
        await wire.close_secure_channel()
    wire.abort()


async def offered(server: Server) -> list[ua.EndpointDescription]:
    """A server's endpoints. They come over an open channel, so nothing in them is believed yet."""
    client = new_client(server)
    wire = await open_channel(client, server, _NO_SECURITY())
    try:
        return await client.get_endpoints()
    finally:
        await close_channel(wire)


def choose(endpoints: list[ua.EndpointDescription], server: Server) -> tuple[ua.EndpointDescription, Any]:
    """The endpoint with the configured mode and the strongest policy. There is no falling back."""
    for policy in (_NO_SECURITY,) if server.security == "none" else POLICIES:
        for endpoint in endpoints:
            if (endpoint.SecurityMode, endpoint.SecurityPolicyUri) == (MODES[server.security], policy.URI):
                return endpoint, policy
    words = {mode: word for word, mode in MODES.items()}
    offers = {
        f"{words.get(e.SecurityMode)} ({str(e.SecurityPolicyUri).rpartition('#')[2]})" for e in endpoints
    }
    raise InputError(
        f'the server offers no endpoint for security = "{server.security}"'
        f"{'' if server.security == 'none' else ' with a current policy'}, only {', '.join(sorted(offers))}; "
        "enable one on the server, or change the setting"
    )


def certificate_of(der: bytes | None) -> x509.Certificate:
    try:
        certificate = x509_from_der(der)  # type: ignore[no-untyped-call]
    except ValueError:
        certificate = None
    if certificate is None:
        raise InputError("the server has no readable certificate, so it can't be verified")
    return cast(x509.Certificate, certificate)


async def verified_channel(
    client: Client, name: str, server: Server, pki_dir: Path
) -> tuple[Wire, bytes | None]:
    """Open a channel. Also return the server's certificate, wherever the channel or a login relies on it."""
    if server.security == "none" and not (server.user or server.user_certificate):
        return await open_channel(client, server, _NO_SECURITY()), None
    endpoint, policy = choose(await offered(server), server)
    certificate = certificate_of(endpoint.ServerCertificate)
    trust.verify(certificate, name, server, endpoint.Server.ApplicationUri or "", pki_dir)
    der = certificate.public_bytes(Encoding.DER)
    if server.security == "none":
        return await open_channel(client, server, policy()), der
    ours, key = await asyncio.to_thread(trust.own_identity, pki_dir)  # checking an RSA key takes a while
    client.application_uri = trust.application_uri(ours)
    try:
        return await open_channel(client, server, policy(certificate, ours, key, endpoint.SecurityMode)), der
    except ConnectionError as error:
        raise ConnectionError(
            "the server closed the secure channel; is our certificate in its trust list?"
        ) from error
