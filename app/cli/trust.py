"""`gradecast clients` and `gradecast servers`: whose OPC UA certificates are accepted."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import DEFAULT_PLANT_FILE, PlantFile

if TYPE_CHECKING:
    from app.opcua.trust import Role, TrustStore

Which = Annotated[
    str,
    typer.Argument(
        metavar="THUMBPRINT_OR_FILE",
        help="The start of a thumbprint from `list`, or a certificate file (DER or PEM).",
    ),
]


def _store(config: Path, role: "Role") -> "TrustStore":
    from app.config.loading import load_plant
    from app.opcua.trust import TrustStore

    plant = load_plant(config)
    if role == "clients" and not plant.opcua.needs_encryption:
        typer.echo('Note: any client may read until [opcua] has security = "encrypted".', err=True)
    return TrustStore(plant.plant.data_dir, role)


def _commands(role: "Role", summary: str) -> typer.Typer:
    commands = typer.Typer(help=summary, no_args_is_help=True)

    @commands.command("list")
    def list_peers(config: PlantFile = DEFAULT_PLANT_FILE) -> None:
        """List the trusted certificates, and those that were rejected."""
        from app.core.certificates import application_uri, common_name, is_in_date, thumbprint

        peers = _store(config, role).peers()
        for peer in peers:
            certificate = peer.certificate
            until = f"valid until {certificate.not_valid_after_utc:%Y-%m-%d}"
            fields = [
                thumbprint(certificate),
                "trusted" if peer.is_trusted else "rejected",
                common_name(certificate),
                application_uri(certificate),
                until if is_in_date(certificate) else "out of date",
            ]
            typer.echo("\t".join(fields))
        if not peers:
            typer.echo("None yet. One is listed after it has tried an encrypted link.", err=True)

    @commands.command()
    def trust(which: Which, config: PlantFile = DEFAULT_PLANT_FILE) -> None:
        """Accept a certificate, from its next attempt on. No restart is needed."""
        from app.core.certificates import common_name, is_in_date, thumbprint

        store = _store(config, role)
        certificate = store.find(which)
        store.trust(certificate)
        typer.echo(f"Trusted {common_name(certificate)} ({thumbprint(certificate)})")
        if not is_in_date(certificate):
            typer.echo("Note: it is out of date, so it is still refused.", err=True)

    @commands.command()
    def distrust(which: Which, config: PlantFile = DEFAULT_PLANT_FILE) -> None:
        """Stop accepting a certificate. A running service cuts its link within seconds."""
        from app.core.certificates import common_name, thumbprint

        store = _store(config, role)
        certificate = store.find(which)
        store.distrust(certificate)
        typer.echo(f"Distrusted {common_name(certificate)} ({thumbprint(certificate)})")

    return commands


def register(cli: typer.Typer) -> None:
    clients = _commands("clients", "List, trust and distrust the OPC UA clients that read tags.")
    servers = _commands("servers", "List, trust and distrust the OPC UA servers that give inputs.")
    cli.add_typer(clients, name="clients")
    cli.add_typer(servers, name="servers")
