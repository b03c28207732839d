"""The `kdp` command. It imports only the command that was asked for, so that it starts quickly."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kdpnode.cli.output import plain
from kdpnode.cli.paths import FOLDER
from kdpnode.daemon.process import ungrouped
from kdpnode.errors import KdpError
from kdpnode.storage.home import Home, default_home

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Where each command lives under kdpnode.cli, and its line in the help, in the order shown.
COMMANDS = {
    "demo": ("demo:demo", "Try a private query in a made-up city."),
    "join": ("join:join", "Set this device up from an invite."),
    "run": ("run:run", "Run this device's node."),
    "status": ("status:status", "Show whether you are protected, and among how many."),
    "position": ("position:position", "Tell the node where this device is."),
    "query": ("query:query", "Find places near this device."),
    "categories": ("categories:categories", "List the kinds of place near this device."),
    "weather": ("weather:weather", "Show the weather near this device."),
    "point": ("weather:point", "Print a point service's reply for the nearest grid point."),
    "atlas": ("atlas:atlas", "Show or extend the tiles that this device holds."),
    "map": ("map:map_command", "Ask on a local page, and see what the provider saw."),
    "doctor": ("doctor:doctor", "Find out why queries fail, and what to do."),
    "token": ("token:token", "Manage the tokens of apps that use --http."),
    "provider": ("provider:provider", "Serve a file of places as a provider."),
    "network": ("network:network", "Make a network and manage its devices."),
    "charter": ("charter:charter", "Hand the network a newer charter."),
    "swarm": ("swarm:swarm", "Run many nodes on this machine."),
    "lab": ("lab:lab", "Run the privacy experiments."),
    "completion": ("completion:completion", "Print a shell's script for tab completion."),
}
INTERRUPTED = 130  # As a shell reports SIGINT.


class _Kdp(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name][0].split(":")
        command: click.Command = getattr(import_module(f"kdpnode.cli.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        return [
            CompletionItem(name, help=summary)
            for name, (_, summary) in COMMANDS.items()
            if name.startswith(incomplete)
        ] + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        # Before any command imports numpy: a swarm's forks must not inherit a pool of threads.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        try:
            with ungrouped():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo(err=True)
            ctx.exit(INTERRUPTED)
        except click.NoSuchOption as error:
            if error.option_name == "--home":
                raise click.UsageError(
                    "--home goes before the command: kdp --home DIR ..."
                ) from None
            raise
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:
            cause = error.strerror or str(error)
            message = f"{error.filename}: {cause}" if error.filename else cause
        except KdpError as error:
            message = str(error)
        # A provider's or a peer's words can be part of an error.
        raise click.ClickException("\n".join(map(plain, message.split("\n"))))


@click.group("kdp", cls=_Kdp, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--home",
    type=FOLDER,
    metavar="DIR",
    help="The node's folder.  [default: $KDP_HOME, or the platform's folder for your data]",
)
@click.version_option(package_name="kdpnode", message="kdp %(version)s")
@click.pass_context
def main(ctx: click.Context, home: Path | None) -> None:
    """Ask a location service what is near you without telling it who or where you are."""
    ctx.obj = default_home() if home is None else Home(home)
