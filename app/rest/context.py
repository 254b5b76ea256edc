"""What the routes work on, and who is calling."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from app.core.roles import Role
from app.opcua.server import OpcUaServer
from app.parts.alarms.watch import Alarms
from app.parts.cameras.hub import Cameras
from app.parts.cameras.pictures import PictureKeeper
from app.parts.spectra.stations import Stations
from app.runtime.service import Service
from app.storage.tokens import Caller


@dataclass(frozen=True)
class Context:
    service: Service
    cameras: Cameras
    opcua: OpcUaServer
    alarms: Alarms
    pictures: PictureKeeper
    spectra: Stations


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


def _having(*roles: Role) -> Any:
    async def caller(request: Request) -> Caller:
        found: Caller = request.state.caller
        if found.role not in (*roles, Role.ENGINEER):
            needed = " or ".join((*roles, Role.ENGINEER))
            raise HTTPException(403, f"this needs the role {needed}; yours is {found.role}")
        return found

    return Depends(caller)


Parts = Annotated[Context, Depends(_context)]
Anyone = Annotated[Caller, _having(*Role)]
LabStaff = Annotated[Caller, _having(Role.LAB)]
Ingester = Annotated[Caller, _having(Role.INGEST)]
Sampler = Annotated[Caller, _having(Role.INGEST, Role.LAB)]
Engineer = Annotated[Caller, _having()]
