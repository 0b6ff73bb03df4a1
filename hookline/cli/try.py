"""`hookline try`."""

import shlex
import sys
from typing import BinaryIO, TextIO

import click

from hookline.cli.output import Styled, json_option, print_json, say
from hookline.cli.payloads import read_headers, read_payload
from hookline.inbound import samples
from hookline.inbound.samples import Answer, RoutePreview
from hookline.search import content
from hookline.search.versions import version_text


@click.command()
@click.argument("sender")
@click.argument("payload", required=False)
@click.option("--file", "-f", type=click.File("rb"), help="Read the payload from this file.")
@click.option("--type", metavar="TYPE", help="Its event type, if the sender puts it in a header.")
@click.option("--id", metavar="ID", help="Its delivery id, likewise. Generated if left out.")
@click.option("--header", "-H", multiple=True, metavar="'NAME: VALUE'", help="May be repeated.")
@click.option("--url", metavar="URL", help="Default: http://127.0.0.1:8000/hooks/SENDER.")
@click.option(
    "--private-key",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    metavar="FILE",
    help="Sign with the key in this file, if the sender uses a key pair.",
)
@click.option("--dry-run", is_flag=True, help="Post nothing; show what each route would do.")
@json_option
def command(
    sender: str,
    payload: str | None,
    file: BinaryIO | None,
    type: str | None,
    id: str | None,
    header: tuple[str, ...],
    url: str | None,
    private_key: TextIO | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Sign a sample event as SENDER would, and post it to your endpoint.

    PAYLOAD is the body, or the name of a file that holds it. Left out, it is read from standard
    input. --dry-run needs no Redis, engine or secret. The exit status is 1 if the endpoint refuses
    the sample, or if a dry run finds that it would be a dead letter.

    \b
    Examples:
      hookline try github issue.json --type issues --dry-run
      hookline try shopify '{"id": 1}' --type products/delete -H 'X-Shopify-Shop-Domain: a.example'
    """
    body, _ = read_payload(payload, file)
    sample = samples.sample(sender, body, type=type, id=id, headers=read_headers(header))
    if dry_run:
        previews = samples.preview(sample)
        (print_json if as_json else _say_previews)(previews)
        sys.exit(any(preview.error for preview in previews))
    url = url or f"http://127.0.0.1:8000/hooks/{sender}"
    answer = samples.post(sample, url, private_key.read() if private_key else None)
    (print_json if as_json else _say_answer)(answer)
    sys.exit(not answer.is_accepted)


def _say_previews(previews: list[RoutePreview]) -> None:
    for preview in previews:
        if not preview.matches:
            say(Styled(f"{preview.route} does not take it", "dim"))
            continue
        say(Styled(preview.route, "bold"), " takes it, for ", preview.to)
        if preview.error:
            say("  ", Styled("dead letter", "red"), ": ", preview.error)
        elif preview.forwarded_as:
            say("  forward as ", preview.forwarded_as)
        elif preview.to.startswith("destination "):
            say("  the destination's filter leaves it out")
        elif preview.to.startswith("index ") and not preview.writes:
            say("  the index leaves it out")
        for write in preview.writes:
            at = "" if write.version is None else f" at {version_text(write.version)}"
            say("  ", Styled(write.action, "green"), " ", write.id, at)
            if write.document is not None:
                say("    ", content.encode(write.document).decode())
    if not any(preview.matches for preview in previews):
        say("No route takes it, so it would be ignored. Does it need --type?")


def _say_answer(answer: Answer) -> None:
    status = Styled(str(answer.status), "green" if answer.is_accepted else "red")
    if not answer.is_accepted:
        say(status, " ", answer.text)
    elif answer.is_handshake:
        say(status, " It only tests the endpoint, so nothing is stored. ", answer.text)
    elif not answer.routes:
        say(status, " No route takes it, by these settings. --dry-run shows more.")
    else:
        say(status, " It is for ", ", ".join(answer.routes), ".")
        if answer.id:
            say("Follow it with ", Styled(shlex.join(["hookline", "show", answer.id]), "cyan"))
