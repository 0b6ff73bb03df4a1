"""Reconciling on a schedule, on one worker at a time."""


def run_due() -> None:
    pass
