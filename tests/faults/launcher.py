"""Starts a real worker with some constants changed, or a safeguard taken out.

`command(...)` is the argv of such a worker. The product has no switches for any of this.
"""

import json
import sys


def command(*, plain=False, lease=2.0, without=None, slots=None, **constants):
    """`lease` is in seconds. Each of `constants` replaces the one of that name."""
    options = {"plain": plain, "lease": lease, "without": without, "slots": slots}
    return [sys.executable, "-P", __file__, json.dumps(options | {"constants": constants})]


def _patch(lease, without, constants):
    from hookline.destinations import unknown
    from hookline.ledger import incidents, leases
    from hookline.paging import alarms
    from hookline.settings import load
    from hookline.tasks import dead_letter
    from hookline.worker import capacity, consumer, feeder, maintenance

    constants |= {"LEASE_TIME": round(lease * 1000), "RENEWAL": lease / 10}
    for name, value in constants.items():
        [home] = [
            m
            for m in (
                incidents,
                leases,
                alarms,
                feeder,
                maintenance,
                capacity,
                consumer,
                unknown,
                load,
                dead_letter,
            )
            if hasattr(m, name)
        ]
        setattr(home, name, value)
    if without == "recovery":
        leases.Leases.reclaim = lambda _: ([], False)
    if without == "fencing":
        fence = "held and record.turn == revision + 0"
        assert fence in leases._FINISH.source
        leases._FINISH.source = leases._FINISH.source.replace(fence, "true")


def _run(plain, slots, **changes):
    if not plain:
        from gevent import monkey

        monkey.patch_all()
    _patch(**changes)
    if plain:
        from celery.__main__ import main

        sys.argv = ["celery", "-A", "hookline", "worker", f"--concurrency={slots or 3}"]
        return main()
    from hookline.worker import launch, process

    return process.run("gevent", slots or launch.SLOTS, launch.gevent_command()[5:])


if __name__ == "__main__":
    sys.exit(_run(**json.loads(sys.argv[1])))
