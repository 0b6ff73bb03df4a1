"""`hookline adopt`."""

import click

from hookline import settings
from hookline.cli.backup import running_redis
from hookline.cli.output import confirm, say, yes_option
from hookline.destinations.deployment import bind
from hookline.ledger import current_ledger
from hookline.operations import audit
from hookline.paging.conditions import set_condition
from hookline.paging.other_data import OTHER_DATA


@click.command()
@yes_option
def command(yes: bool) -> None:
    """Bind the data in Redis to these settings, after `environment` or the Redis has changed.

    Workers with these settings will deliver every event that it holds, and those of the earlier
    environment will refuse to start. Whatever an earlier Redis holds is left behind. It also lets a
    destination in the settings file take over the name, dead letters and history of a removed
    run-time destination.

    \b
    Example:
      hookline adopt --yes
    """
    # `hookline up` refuses to run until this is done, so its Redis may have to be started here.
    with running_redis():
        _adopt(yes)


def _adopt(yes: bool) -> None:
    name, earlier = settings.current().environment, current_ledger().deployment.environment()
    whose = f', which belongs to "{earlier}",' if earlier else ""
    confirm(f'Give this Redis{whose} to "{name}" and {settings.settings_path()}?', yes)
    bind(replace=True)
    current_ledger().identity.adopt()
    set_condition(OTHER_DATA, None)
    audit.record("adopt", {"environment": name, "earlier": earlier}, None)
    say(f'This Redis now belongs to "{name}".')
