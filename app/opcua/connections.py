"""One client's connection: who gets a session, what it may ask, and how much."""

import asyncio
import logging
import time
from typing import Any, NoReturn

from asyncua import ua
from asyncua.common.connection import TransportLimits
from asyncua.common.utils import Buffer
from asyncua.server.binary_server_asyncio import OPCUAProtocol
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import SessionState
from asyncua.server.uaprocessor import UaProcessor
from asyncua.ua.ua_binary import uatcp_to_binary
from asyncua.ua.uaerrors import UaStatusCodeError
from cryptography import x509

from app.config.service import OpcUaConfig
from app.core.certificates import common_name, is_in_date, thumbprint
from app.opcua.bulk import BULK_SERVICES, LARGEST_RESPONSE, answer_in_slices
from app.opcua.sessions import LARGEST_REQUEST
from app.opcua.subscriptions import status
from app.opcua.trust import TrustStore

LARGEST_CHUNK = 65535
MOST_WITHOUT_SESSION = 50
SECONDS_WITHOUT_SESSION = 30.0
SECONDS_BETWEEN_WARNINGS = 60.0

log = logging.getLogger(__name__)

_Codes = ua.StatusCodes
_FAILED_CHANNEL = (
    "its secure channel failed. It may hold an old copy of our certificate, "
    "or ask for a security mode or policy that is not offered"
)
_LIMITS = TransportLimits(LARGEST_CHUNK, LARGEST_CHUNK, 1024, LARGEST_REQUEST)


def _requests(services: str) -> set[int]:
    names = (f"{service}Request_Encoding_DefaultBinary" for service in services.split())
    return {getattr(ua.ObjectIds, name) for name in names}


_DISCOVERY = _requests("GetEndpoints FindServers CloseSecureChannel")
_CREATE_SESSION = ua.ObjectIds.CreateSessionRequest_Encoding_DefaultBinary
_IN_SESSION = BULK_SERVICES.keys() | _requests(
    "ActivateSession CloseSession BrowseNext RegisterNodes UnregisterNodes CreateSubscription "
    "ModifySubscription SetPublishingMode DeleteSubscriptions TransferSubscriptions Publish "
    "Republish SetMonitoringMode DeleteMonitoredItems"
)


class Gate:
    """Admits clients, and drops those that are no longer welcome."""

    def __init__(self, config: OpcUaConfig, trust: TrustStore) -> None:
        self.connections: list[Any] = []
        self._config = config
        self._trust = trust
        self._warned: dict[str, float] = {}

    @property
    def channels(self) -> list["Channel"]:
        return [connection.processor for connection in self.connections]

    def make_room(self) -> None:
        """Drop the oldest connection without a session, so idle sockets lock nobody out."""
        waiting = [one for one in self.channels if not one.has_session and not one.is_closing]
        if len(waiting) >= MOST_WITHOUT_SESSION:
            waiting[0].drop(_Codes.BadTcpServerTooBusy)

    async def admit(self, channel: "Channel") -> None:
        if self._config.needs_encryption:
            await self._check_certificate(channel)
        self.check_room(channel)

    def check_room(self, channel: "Channel") -> None:
        others = sum(one.has_session for one in self.channels if one is not channel)
        if others >= self._config.max_clients:
            self._refuse(channel, _Codes.BadTooManySessions, "opcua.max_clients is reached")

    async def sweep(self) -> None:
        now = time.monotonic()
        for channel in self.channels:
            if channel.has_session:
                channel.had_session_at = now
            elif now - channel.had_session_at > SECONDS_WITHOUT_SESSION:
                channel.drop(_Codes.BadTimeout)
        admitted = [channel for channel in self.channels if channel.session]
        if admitted and self._config.needs_encryption:
            trusted = await asyncio.to_thread(self._trust.trusted)
            for channel in admitted:
                if channel.certificate not in trusted:
                    log.warning("OPC UA client at %s is no longer trusted", channel.address)
                    channel.drop(_Codes.BadCertificateUntrusted)

    async def _check_certificate(self, channel: "Channel") -> None:
        # The channel's certificate, whose key the client has proved that it holds.
        certificate = channel.certificate
        if certificate is None:
            why = 'it must use SignAndEncrypt, unless [opcua] has security = "none"'
            self._refuse(channel, _Codes.BadSecurityModeRejected, why)
        name = common_name(certificate)
        if not await asyncio.to_thread(self._trust.admits, certificate):
            why = f"to admit {name}, run `gradecast clients trust {thumbprint(certificate)}`"
            self._refuse(channel, _Codes.BadCertificateUntrusted, why)
        if not is_in_date(certificate):
            why = f"the certificate of {name} has expired or is not valid yet"
            self._refuse(channel, _Codes.BadCertificateTimeInvalid, why)

    def _refuse(self, channel: "Channel", code: int, why: str) -> NoReturn:
        self.warn(channel, why)
        raise UaStatusCodeError(code)

    def warn(self, channel: "Channel", why: str) -> None:
        """A refused DCS tries again every few seconds, which must not fill the log."""
        now = time.monotonic()
        self._warned = {
            text: at for text, at in self._warned.items() if now - at < SECONDS_BETWEEN_WARNINGS
        }
        message = f"Refused the OPC UA client at {channel.address}: {why}"
        if message not in self._warned and len(self._warned) < MOST_WITHOUT_SESSION:
            self._warned[message] = now
            log.warning("%s", message)


class Channel(UaProcessor):
    """Answers the requests of one connection."""

    def __init__(self, server: InternalServer, transport: Any, gate: Gate) -> None:
        super().__init__(server, transport, _LIMITS)
        self._gate = gate
        self.address = self.name[0] if self.name else "an unknown address"
        self.had_session_at = time.monotonic()

    @property
    def has_session(self) -> bool:
        return self.session is not None and self.session.is_activated()

    @property
    def is_closing(self) -> bool:
        return bool(self._transport.is_closing())

    @property
    def certificate(self) -> x509.Certificate | None:
        """The client's certificate, if the channel is encrypted."""
        policy = self._connection.security_policy
        if policy.Mode != ua.MessageSecurityMode.SignAndEncrypt or not policy.peer_certificate:
            return None
        return x509.load_der_x509_certificate(policy.peer_certificate)

    def drop(self, code: int) -> None:
        if not self.is_closing:
            error = ua.ErrorMessage(status(code), ua.String(status(code).doc))
            self._transport.write(uatcp_to_binary(ua.MessageType.Error, error))
            self._transport.abort()

    async def process(self, header: Any, body: Buffer) -> bool:
        await asyncio.sleep(0)  # Requests sent back to back must not keep the loop.
        if self._transport.get_write_buffer_size() > 2 * LARGEST_RESPONSE:
            self.drop(_Codes.BadTcpNotEnoughResources)
        try:
            return not self.is_closing and bool(await UaProcessor.process(self, header, body))
        except Exception:
            # asyncua would carry on with a channel whose handshake or signature has failed.
            log.debug("Dropped the OPC UA client at %s", self.address, exc_info=True)
            self._gate.warn(self, _FAILED_CHANNEL)
            self.drop(_Codes.BadSecurityChecksFailed)
            return False

    async def _process_message(self, typeid: Any, request: Any, sequence: Any, body: Buffer) -> Any:
        service = typeid.Identifier if typeid.NamespaceIndex == 0 else None
        if not self._connection.is_open():
            raise UaStatusCodeError(_Codes.BadSecureChannelIdInvalid)
        if not self.has_session and len(body) > LARGEST_CHUNK:
            raise UaStatusCodeError(_Codes.BadRequestTooLarge)
        if service == _CREATE_SESSION:
            await self._gate.admit(self)
            await self.close()
        elif service not in _DISCOVERY:
            if not self._is_own(request.AuthenticationToken):
                raise UaStatusCodeError(_Codes.BadSessionIdInvalid)
            if service not in _IN_SESSION:
                raise UaStatusCodeError(_Codes.BadServiceUnsupported)
            if not self.has_session:
                self._gate.check_room(self)
            elif self.session and service in BULK_SERVICES:
                self.session.touch()
                answer = await answer_in_slices(BULK_SERVICES[service], self.session, request, body)
                message = self._connection.message_to_binary(answer, request_id=sequence.RequestId)
                self._transport.write(message)
                return True
        return await UaProcessor._process_message(self, typeid, request, sequence, body)

    def _is_own(self, token: ua.NodeId) -> bool:
        session = self.session
        return bool(
            session and session.state != SessionState.Closed and token == session.auth_token
        )

    def send_response(self, *arguments: Any, **options: Any) -> None:
        if not self.is_closing:
            UaProcessor.send_response(self, *arguments, **options)

    async def close(self) -> None:
        session, self.session = self.session, None
        self._publish_requests.clear()
        if session:
            await session.close_session(True)

    async def _session_watchdog_loop(self) -> None:
        """The session times itself out, and the gate then drops the connection."""


class Connection(OPCUAProtocol):
    """Cuts the byte stream into chunks for a Channel."""

    def __init__(self, server: InternalServer, policies: list[Any], gate: Gate) -> None:
        super().__init__(server, policies, gate.connections, [], _LIMITS)
        self._gate = gate

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._gate.make_room()
        super().connection_made(transport)
        self.processor = self._channel = Channel(self.iserver, transport, self._gate)
        UaProcessor.set_policies(self.processor, self.policies)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # asyncua would wait for all of a chunk, whatever size its header claims.
        if len(self._buffer) >= 8 and int.from_bytes(self._buffer[4:8], "little") > LARGEST_CHUNK:
            self._channel.drop(_Codes.BadTcpMessageTooLarge)
        elif len(self._buffer) > LARGEST_CHUNK:
            self._channel.drop(_Codes.BadTcpMessageTypeInvalid)
