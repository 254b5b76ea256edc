"""`gradecast certificate`, `clients` and `servers`: our own certificate, and whose we accept."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import DEFAULT_PLANT_FILE, PlantFile
from app.core.errors import InputError

if TYPE_CHECKING:
    from app.core.certificates import OwnCertificate

commands = typer.Typer(
    help="Create, show and export the certificate for OPC UA and HTTPS.", no_args_is_help=True
)


@commands.command()
def create(
    host: Annotated[
        list[str] | None,
        typer.Option(help="A name or address by which clients reach this machine. Repeatable."),
    ] = None,
    years: Annotated[int, typer.Option(min=1, max=100, help="How long it is valid.")] = 30,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the present one.")] = False,
    config: PlantFile = DEFAULT_PLANT_FILE,
) -> None:
    """Create the certificate. Otherwise the first start does, for this machine's own name."""
    from app.config.loading import load_plant
    from app.config.service import checked_host
    from app.core.certificates import create_certificate

    plant = load_plant(config)
    try:
        hosts = [*map(checked_host, host or ()), plant.opcua.host, plant.http.host]
    except ValueError as error:
        raise InputError(f"--host: {error}") from None
    _describe(create_certificate(plant.plant.data_dir, hosts, years=years, replace=replace))
    if replace:
        typer.echo("Restart the service to use it, then trust it on every DCS.")


@commands.command()
def show(config: PlantFile = DEFAULT_PLANT_FILE) -> None:
    """Print its thumbprint, names and files."""
    _describe(_own(config))


@commands.command()
def export(
    out: Annotated[Path, typer.Argument(help="A .der file for a DCS, or .pem for curl.")],
    config: PlantFile = DEFAULT_PLANT_FILE,
) -> None:
    """Write the certificate, without its key, for a client to trust."""
    from cryptography.hazmat.primitives.serialization import Encoding

    encodings = {
        ".der": Encoding.DER,
        ".cer": Encoding.DER,
        ".pem": Encoding.PEM,
        ".crt": Encoding.PEM,
    }
    if out.suffix.lower() not in encodings:
        raise InputError(f"{out}: the name must end in one of {', '.join(encodings)}")
    content = _own(config).certificate.public_bytes(encodings[out.suffix.lower()])
    if out.exists() and out.read_bytes() != content:
        raise InputError(f"{out} exists and holds something else: choose another name")
    out.write_bytes(content)
    typer.echo(f"Wrote {out}")


def _own(config: Path) -> "OwnCertificate":
    from app.config.loading import load_plant
    from app.core.certificates import own_certificate

    plant = load_plant(config)
    return own_certificate(plant.plant.data_dir, [plant.opcua.host, plant.http.host])


def _describe(own: "OwnCertificate") -> None:
    from app.core.certificates import host_names, thumbprint

    facts = {
        "Thumbprint": thumbprint(own.certificate),
        "Application URI": own.application_uri,
        "Hosts": ", ".join(host_names(own.certificate)),
        "Valid until": f"{own.certificate.not_valid_after_utc:%Y-%m-%d}",
        "Certificate": own.certificate_file,
        "Key": own.key_file,
    }
    for name, fact in facts.items():
        typer.echo(f"{name:<17}{fact}")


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


clients = _commands("clients", "List, trust and distrust the OPC UA clients that read tags.")
servers = _commands("servers", "List, trust and distrust the OPC UA servers that give inputs.")
