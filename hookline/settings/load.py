"""This process's settings: finding them, keeping them and following their changes."""

import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from hookline.errors import SettingsError
from hookline.settings.check import check_secrets, problems
from hookline.settings.model import Settings
from hookline.settings.outline import Sign, outline, sign_of_truncation
from hookline.settings.paths import settings_path
from hookline.settings.read import FileState, LoadedSettings, file_state, read
from hookline.settings.section import key_text
from hookline.settings.values import Secret

#: Seconds for which a changed file must stay the same before it is used.
_DEBOUNCE = 0.1
#: Seconds for which a file that looks truncated must stay the same. If the sign of truncation is
#: weak, the wait is a third of this.
STEADY_TIME = 15.0
#: Seconds after which a change that a guard refused is offered to it again.
_ASK_AGAIN = 5.0

#: Each guard is called with the old and the new settings, and returns a reason to refuse the change
#: or None. Higher layers add the guards, since only they know what is in Redis.
guards: list[Callable[[Settings, Settings], str | None]] = []


class _NotYet(SettingsError):
    """A fault that may pass without any file changing."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class _Source(msgspec.Struct):
    """The files behind the settings in use."""

    path: Path
    loaded: LoadedSettings
    #: The files' states when `loaded` was read.
    states: dict[Path, FileState | None]
    #: The files' states at the last check, and the error that was found then.
    seen: dict[Path, FileState | None]
    fault: str | None = None
    #: When those states were first seen, and when to read the files again. Both are monotonic.
    seen_at: float = 0.0
    retry_at: float = math.inf


_current: Settings | None = None
_source: _Source | None = None


def load() -> Settings:
    """The settings as they are written now. This process's own stay as they are."""
    return read(settings_path()).settings


def current() -> Settings:
    """This process's settings, read on first use. The object is replaced, never changed."""
    global _current, _source
    if _current is None:
        path = settings_path()
        states = _file_states([path])  # first, so that a write during the read counts as a change
        loaded = read(path)
        states |= _file_states(file for _, file in loaded.files)
        _current, _source = loaded.settings, _Source(path, loaded, states, states)
    return _current


def refresh(sections: Iterable[str] = ()) -> bool:
    """Reads the settings again if their file or a secret's has changed. True if it replaced them.

    While the files are unusable, each call raises SettingsError and the old settings stay in use.
    That includes any problem that `check_secrets` finds in `sections`, a change that a guard
    refuses, and a file that looks truncated and has not yet stayed the same for long enough.
    """
    global _current, _source
    if (old := _source) is None:
        return False
    seen = _file_states(old.seen)
    if seen != old.seen or time.monotonic() >= old.retry_at:
        old.retry_at = math.inf
        if seen != old.seen:
            old.seen_at = time.monotonic()
            time.sleep(_DEBOUNCE)
        try:
            new = _read_again(old, seen, sections)
        except SettingsError as error:
            old.seen, old.fault = seen, f"{error}\nThe earlier settings stay in use."
            if isinstance(error, _NotYet):
                old.retry_at = time.monotonic() + error.seconds
        else:
            if _source is not old:  # `use`, or another thread, came first
                return False
            _current, _source = new.loaded.settings, new
            return True
    if old.fault:
        raise SettingsError(old.fault)
    return False


def _steady_time(sign: Sign | None) -> float:
    return STEADY_TIME / 3 if sign and sign.is_weak else STEADY_TIME


def time_until_steady(path: Path, watched_since: float, sign: Sign | None = None) -> float:
    """Seconds until the file will have stayed the same for long enough to be used.

    `watched_since` is a monotonic time. It limits the wait if the file's timestamp is in the
    future.
    """
    state = file_state(path)
    age = time.time() - state.changed_ns / 1e9 if state else math.inf
    return max(_steady_time(sign) - max(age, time.monotonic() - watched_since), 0)


def refused_change() -> str | None:
    """Why the latest change to the settings files was refused, or None."""
    return _source.fault if _source else None


def use(settings: Settings | None) -> None:
    """Replace this process's settings. With None, they are read again on next use."""
    global _current, _source
    _current, _source = settings, None


def renew() -> None:
    """Replace the settings with a copy, which empties every cache that is kept for them."""
    global _current
    _current = _current and msgspec.structs.replace(_current)


def _file_states(files: Iterable[Path]) -> dict[Path, FileState | None]:
    return {file: file_state(file) for file in dict.fromkeys(files)}


def _read_again(
    old: _Source, seen: dict[Path, FileState | None], sections: Iterable[str]
) -> _Source:
    """Adds newly named files to `seen`, so that fixing one of those also counts as a change."""
    loaded = read(old.path)
    seen |= _file_states(file for _, file in loaded.files if file not in seen)
    states = {file: seen[file] for file in [old.path, *(file for _, file in loaded.files)]}
    for file, now in states.items():
        if (before := old.states.get(file)) and before.size and not (now and now.size):
            raise SettingsError(f"{file}: is now empty or gone")
    if loaded.blank and not old.loaded.blank:
        raise SettingsError(f"{old.path}: now holds no settings")

    # Check only the secret files that this process has already read. A process that only enqueues
    # may not have permission to read the others.
    in_use = {
        file
        for entry, file in old.loaded.files
        if isinstance(entry.value, Secret) and entry.value.in_use
    }
    causes = problems(entry for entry, file in loaded.files if file in in_use)
    lines = [f"{key_text(key)}: {cause}" for key, cause in causes]
    if lines := lines or check_secrets(loaded.settings, sections):
        raise SettingsError("\n".join(f"{old.path}: {line}" for line in lines))
    for file, now in states.items():
        if file_state(file) != now:
            raise SettingsError(f"{file}: is still being written")
    outlines = outline(old.loaded.settings), outline(loaded.settings)
    sign = sign_of_truncation(*outlines, sends="destinations" in sections)
    if sign and (wait := time_until_steady(old.path, old.seen_at, sign)):
        raise _NotYet(
            f"{old.path}: {sign.why}, so it may be only partly written; "
            f"it will be used once it has stayed the same for {_steady_time(sign):g} s",
            wait,
        )
    for guard in guards:
        if objection := guard(old.loaded.settings, loaded.settings):
            raise _NotYet(f"{old.path}: {objection}", _ASK_AGAIN)
    return _Source(old.path, loaded, states, states)
