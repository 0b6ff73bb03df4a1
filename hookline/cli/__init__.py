"""The `hookline` command. Each subcommand is a module here, imported only when it runs."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from hookline.errors import HooklineError, SettingsError
from hookline.pipeline.spelling import nearest

#: By heading: each command's name, which is also its module's, and its line in `--help`.
COMMANDS = {
    "Run": {
        "demo": "Take a short tour that needs no set-up.",
        "up": "Run everything on this machine.",
        "worker": "Run tuned workers on every queue.",
        "receive": "Serve the endpoints that senders call.",
        "api": "Serve the HTTP API and your customers' portal.",
        "tokens": "Add, list or revoke the HTTP API's tokens.",
        "console": "Serve the web console and /metrics.",
        "flower": "Run Flower against Hookline's queues.",
        "cdc": "Follow PostgreSQL's changes into an index.",
    },
    "Send and follow": {
        "send": "Queue one event.",
        "publish": "Queue one event for all its subscribers.",
        "show": "Tell what became of an event.",
        "log": "List deliveries, newest first.",
        "status": "Show totals, health, incidents and workers.",
        "wait": "Wait until a job's events have ended.",
    },
    "Repair": {
        "dlq": "List, replay, discard or export dead letters.",
        "resend": "Send delivered events again.",
        "retry": "Make waiting retries due now.",
        "pause": "Hold the events of a destination or sender.",
        "resume": "Resume a paused destination or sender.",
        "disable": "Stop a destination from taking events.",
        "enable": "Let a disabled destination take events again.",
        "flush": "Make dead letters of stuck retries.",
        "erase": "Erase one event's payload.",
        "backup": "Write Redis's keys and the archive to one file.",
        "restore": "Replace Redis's keys and the archive with a backup.",
        "move": "Take a stopped deployment to another Redis or a cluster.",
        "archive": "Change which archive is the deployment's.",
        "destinations": "Add, change or remove destinations at run time.",
        "tenants": "List, inspect, limit or delete tenants.",
        "adopt": "Bind Redis's data to a renamed environment.",
    },
    "Keep an index right": {
        "reconcile": "Compare an index with its source, and repair it.",
        "reindex": "Rebuild an index with a new mapping, without downtime.",
        "review": "Settle index changes that need a person's decision.",
        "trace": "Explain one document of an index.",
    },
    "Check": {
        "doctor": "Check Redis, workers, secrets and paging.",
        "try": "Post a signed sample as a sender would, or preview its routes.",
        "policy": "Preview a retry policy and its time to a page.",
        "audit": "List what operators did.",
    },
}
_NAMES = sorted(name for group in COMMANDS.values() for name in group)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            hint = f" Did you mean {near!r}?" if (near := nearest(cmd_name, _NAMES)) else ""
            if not ctx.resilient_parsing:
                ctx.fail(f"No such command {cmd_name!r}.{hint}")
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _NAMES))
        for heading, group in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), line) for name, line in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HooklineError as error:
            from hookline.cli.output import safe

            click.echo("Error: " + "\n".join(map(safe, str(error).split("\n"))), err=True)
            sys.exit(os.EX_CONFIG if isinstance(error, SettingsError) else 1)
        except UnicodeEncodeError as error:
            if error.reason != "surrogates not allowed":
                raise
            ctx.fail("An argument is not UTF-8; check the terminal's encoding.")


@click.group(
    "hookline",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="New here? Run `hookline demo`. `hookline COMMAND --help` has examples.",
)
@click.version_option(package_name="hookline", message="%(prog)s %(version)s")
def main() -> None:
    """Deliver and receive webhooks on Celery and Redis.

    Settings come from hookline.toml, or the file that HOOKLINE_CONFIG names, and from HOOKLINE_*
    variables.
    """
