"""The settings of ``lamaudit inspect``."""

from __future__ import annotations

from lamaudit.data.settings import DataSettings
from lamaudit.pairing.settings import PairingSettings


class InspectSettings(DataSettings, PairingSettings):
    """Inspection."""
