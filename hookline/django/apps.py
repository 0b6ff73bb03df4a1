"""The app's configuration."""

from django.apps import AppConfig
from django.core.signals import setting_changed

from hookline import settings


class HooklineConfig(AppConfig):  # type: ignore[misc]
    name = "hookline.django"
    label = "hookline"
    verbose_name = "Hookline"

    def ready(self) -> None:
        setting_changed.connect(_follow_override)


def _follow_override(setting: str, **_: object) -> None:
    """Makes `override_settings(HOOKLINE=...)` work in tests."""
    if setting == "HOOKLINE":
        settings.use(None)
