"""This process's limit on open files: sharing it out, and recognising when we have run short."""

import errno
import resource

#: Files that are left for Redis, logs, settings and imports.
_RESERVED = 128
_MAX_FILES = 65536
_SHORTAGES = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM})


def raise_limit() -> None:
    soft, hard = _limits()
    if soft < hard:
        true_hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, true_hard))


def _limits() -> list[int]:
    found = resource.getrlimit(resource.RLIMIT_NOFILE)
    return [
        _MAX_FILES if limit == resource.RLIM_INFINITY else min(limit, _MAX_FILES) for limit in found
    ]


def max_connections() -> int:
    """How many attempts may be in flight, and also how many idle connections may be kept.

    An attempt holds two files during a TLS handshake, and an idle connection holds one.
    """
    limit = _limits()[0]
    return max((limit - min(_RESERVED, limit // 2)) // 3, 1)


def limit_for(attempts: int) -> int:
    """The limit that allows this many attempts in flight."""
    return attempts * 3 + _RESERVED


def shortage_in(error: BaseException | None) -> str | None:
    """The error code, such as "EMFILE", if this machine's own shortage led to the error."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in _SHORTAGES:
            return errno.errorcode[error.errno]
        error = error.__context__
    return None
