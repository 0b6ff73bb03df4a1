"""Telling an outside monitor that Hookline is alive and well."""


def ping() -> None:
    pass
