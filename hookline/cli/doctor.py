"""`hookline doctor`."""

import sys

import click

from hookline import doctor
from hookline.cli.output import Styled, counted, json_option, print_json, say, table

_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@click.option("--test-page", is_flag=True, help="Also send a real page, marked as a test.")
@click.option("--owner", metavar="NAME", help="Send the test page to this owner's pagers.")
@json_option
def command(test_page: bool, owner: str | None, as_json: bool) -> None:
    """Check the settings, secrets, policies, Redis, workers, backlog and paging.

    Each fault comes with its fix. It exits with 1 if there is a problem; warnings leave it at 0.
    Run it where the workers run, so that it sees the same secrets.

    \b
    Examples:
      hookline doctor
      hookline doctor --test-page --owner data-platform
    """
    if owner and not test_page:
        raise click.UsageError("--owner is for --test-page.")
    findings = doctor.findings()
    if test_page:
        findings.append(doctor.send_test_page(owner))
    levels = [finding.level for finding in findings]
    if as_json:
        print_json(findings)
    else:
        rows: list[list[object]] = []
        for f in findings:
            rows.append([Styled(f.level, _STYLES[f.level]), f.check, f.summary])
            rows += [["", "", Styled(f"Fix: {f.fix}", "bold")]] if f.fix else []
        table(["", "", ""], rows)
        say()
        say(", ".join(counted(levels.count(level), level) for level in ("problem", "warning")), ".")
    if "problem" in levels:
        sys.exit(1)
