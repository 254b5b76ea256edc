"""Opening a session on a DCS: the endpoint, its certificate and the login."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies as policies
from asyncua.crypto.uacrypto import x509_from_der
from asyncua.ua import uaerrors
from cryptography import x509

from app.config.service import DcsServerConfig, is_loopback
from app.core.certificates import common_name, is_in_date, own_certificate, thumbprint
from app.core.tags import NAMESPACE
from app.opcua.trust import TrustStore

REQUEST_SECONDS = 5.0

_Mode = ua.MessageSecurityMode
_MODES = {"encrypted": _Mode.SignAndEncrypt, "signed": _Mode.Sign, "none": _Mode.None_}
_BEST_FIRST: list[Any] = [
    policies.SecurityPolicyAes256Sha256RsaPss,
    policies.SecurityPolicyAes128Sha256RsaOaep,
    policies.SecurityPolicyBasic256Sha256,
    policies.SecurityPolicyNone,
]
LOGIN_REFUSED = (
    uaerrors.BadUserAccessDenied,
    uaerrors.BadIdentityTokenRejected,
    uaerrors.BadIdentityTokenInvalid,
)
_CERTIFICATE_REFUSED = (
    uaerrors.BadCertificateUntrusted,
    uaerrors.BadCertificateInvalid,
    uaerrors.BadSecurityChecksFailed,
)


class LinkError(Exception):
    """Why a server cannot be used, in words that follow its name."""


@dataclass(frozen=True)
class DcsServer:
    name: str
    config: DcsServerConfig
    password: str | None = field(repr=False)
    data_dir: Path


def explain(error: Exception) -> str:
    if isinstance(error, LOGIN_REFUSED):
        return f"it refuses the login ({type(error).__name__}): check user and password_env"
    if isinstance(error, _CERTIFICATE_REFUSED):
        return (
            f"it does not trust our certificate ({type(error).__name__}): "
            "give it the file from `gradecast certificate export`"
        )
    if isinstance(error, uaerrors.UaStatusCodeError):
        return f"it answers {type(error).__name__}"
    if isinstance(error, TimeoutError) or isinstance(error.__cause__, TimeoutError):
        return "it does not answer"
    if isinstance(error, ConnectionRefusedError):
        return "it refuses the connection"
    if isinstance(error, socket.gaierror):
        return "its host name is unknown"
    if isinstance(error, ConnectionError):
        return "the connection was lost"
    return str(error) or type(error).__name__


@asynccontextmanager
async def dial(server: DcsServer) -> AsyncIterator[Client]:
    """A client with an active session. Watching the link is left to the caller."""
    client = Client(server.config.url, timeout=REQUEST_SECONDS)
    client.name = client.description = "Gradecast"
    client.product_uri = client.application_uri = NAMESPACE
    client.session_timeout = 60_000  # A DCS has few sessions, and ours may end without a word.
    try:
        await _secure(client, server)
        if server.config.user:
            client.set_user(server.config.user)
            client.set_password(server.password or "")
        # connect() would add a watchdog that gives up on an answer after one second.
        await client._connect_sequence()
        yield client
    finally:
        try:
            with suppress(Exception):
                async with asyncio.timeout(1):
                    await client.disconnect()
        finally:
            client.disconnect_socket()


async def check_still_trusted(client: Client, server: DcsServer) -> None:
    if client.security_policy.Mode != _Mode.None_:
        await _require_trust(server, x509_from_der(client.security_policy.peer_certificate))


async def _require_trust(server: DcsServer, certificate: x509.Certificate) -> None:
    if not await asyncio.to_thread(TrustStore(server.data_dir, "servers").admits, certificate):
        raise LinkError(
            f"its certificate, {common_name(certificate)}, is not trusted: "
            f"run `gradecast servers trust {thumbprint(certificate)}`"
        )


async def _secure(client: Client, server: DcsServer) -> None:
    policy, endpoint = _choose(await client.connect_and_get_server_endpoints(), server.config)
    if policy is policies.SecurityPolicyNone:
        return
    theirs = x509_from_der(endpoint.ServerCertificate)
    if theirs is None:
        raise LinkError("it shows no certificate")
    await _require_trust(server, theirs)
    if not is_in_date(theirs):
        raise LinkError("its certificate has expired or is not valid yet")
    own = await asyncio.to_thread(own_certificate, server.data_dir)
    client.application_uri = own.application_uri
    client.security_policy = policy(theirs, own.certificate, own.key, endpoint.SecurityMode)
    client.uaclient.set_security(client.security_policy)


def _choose(
    endpoints: list[ua.EndpointDescription], config: DcsServerConfig
) -> tuple[Any, ua.EndpointDescription]:
    """The endpoint list is not signed, so it never talks us into less than the plant file says."""
    offers = {
        security: (policy, endpoint)
        for security, mode in _MODES.items()
        for policy in reversed(_BEST_FIRST)
        for endpoint in endpoints
        if (endpoint.SecurityMode, endpoint.SecurityPolicyUri) == (mode, policy.URI)
        and (mode == _Mode.None_) == (policy is policies.SecurityPolicyNone)
    }
    is_local = is_loopback(urlsplit(config.url).hostname or "")
    wanted = config.security or ("none" if is_local and "none" in offers else "encrypted")
    if wanted in offers:
        return offers[wanted]
    if not offers:
        raise LinkError("it offers only retired security policies: turn on Basic256Sha256")
    choices = " or ".join(f'"{security}"' for security in offers)
    raise LinkError(
        f'it has no endpoint for security = "{wanted}". '
        f"Turn one on, or set security = {choices} in its [servers] entry"
    )
