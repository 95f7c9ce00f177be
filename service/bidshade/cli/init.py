"""`bidshade init`."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from bidshade.cli.options import DEFAULT_CONFIG
from bidshade.errors import InputError


def init(
    file: Annotated[Path, typer.Argument(help="Where to write it.")] = DEFAULT_CONFIG,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, as other commands name it.")] = None,
) -> None:
    """Write a commented configuration to start from."""
    file = config or file
    example = files(__package__).joinpath("bidshade.example.toml")
    try:
        # The mode "x" refuses to replace an existing file.
        with file.open("xb") as output:
            output.write(example.read_bytes())
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; nothing was written") from None
    typer.echo(f"Wrote {file}. Edit its campaign, then run: bidshade serve --config {file}")
