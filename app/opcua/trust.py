"""Which certificates of other applications we accept: a folder of trusted and one of rejected."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from app.core.certificates import read_certificate, thumbprint
from app.core.errors import InputError
from app.core.files import replacing

MOST_REJECTED = 100  # Anyone who reaches the port adds one, and must not fill the disk.
SHORTEST_THUMBPRINT = 8  # Long enough that a slip of the hand names no other certificate.

Role = Literal["clients", "servers"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Peer:
    certificate: x509.Certificate
    file: Path
    is_trusted: bool


class TrustStore:
    """Every question reads the folders, so a command's change holds in a running service."""

    def __init__(self, data_dir: Path, role: Role) -> None:
        self.role = role
        self._trusted = data_dir / "certificates" / role / "trusted"
        self._rejected = data_dir / "certificates" / role / "rejected"

    def peers(self) -> list[Peer]:
        return self._read(self._trusted) + self._read(self._rejected)

    def trusted(self) -> set[x509.Certificate]:
        return {peer.certificate for peer in self._read(self._trusted)}

    def admits(self, certificate: x509.Certificate) -> bool:
        """Whether it is trusted. If not, it is kept for an engineer to look at."""
        if certificate in self.trusted():
            return True
        try:
            self._keep(certificate, self._rejected)
            by_age = sorted(self._rejected.glob("*.der"), key=lambda file: file.stat().st_mtime)
            for file in by_age[:-MOST_REJECTED]:
                file.unlink()
        except OSError as error:
            log.warning("Cannot keep a rejected certificate: %s", error)
        return False

    def find(self, wanted: str) -> x509.Certificate:
        """The certificate in a file, or the known one whose thumbprint starts so."""
        if Path(wanted).is_file():
            return read_certificate(Path(wanted))
        start = re.sub(r"[\s:]", "", wanted).lower()
        if not re.fullmatch(rf"[0-9a-f]{{{SHORTEST_THUMBPRINT},}}", start):
            raise InputError(
                f"{wanted!r} is neither a file nor {SHORTEST_THUMBPRINT} or more "
                "characters of a thumbprint"
            )
        known = {peer.certificate for peer in self.peers()}
        matches = [one for one in known if thumbprint(one).startswith(start)]
        if not matches:
            raise InputError(f"no thumbprint starts with {start}: see `gradecast {self.role} list`")
        if len(matches) > 1:
            raise InputError(f"{len(matches)} thumbprints start with {start}: give all of it")
        return matches[0]

    def trust(self, certificate: x509.Certificate) -> None:
        self._keep(certificate, self._trusted)
        self._remove(certificate, self._rejected)

    def distrust(self, certificate: x509.Certificate) -> None:
        self._remove(certificate, self._trusted)
        self._keep(certificate, self._rejected)

    def _read(self, folder: Path) -> list[Peer]:
        peers = []
        for file in sorted(folder.glob("[!.]*")):
            with suppress(InputError, FileNotFoundError, IsADirectoryError, PermissionError):
                peers.append(Peer(read_certificate(file), file, folder == self._trusted))
        return peers

    def _keep(self, certificate: x509.Certificate, folder: Path) -> None:
        file = folder / f"{thumbprint(certificate)}.der"
        if not file.exists():
            with replacing(file) as draft:
                draft.write_bytes(certificate.public_bytes(Encoding.DER))
                draft.chmod(0o644)  # The service may run as another user than the command.

    def _remove(self, certificate: x509.Certificate, folder: Path) -> None:
        for peer in self._read(folder):
            if peer.certificate == certificate:
                peer.file.unlink(missing_ok=True)
