"""Recordings and event files, as the chunks, events and ticks that the engine plays."""

from firmware_bridge.files.contents import SettingNeeded
from firmware_bridge.files.formats.journal import join_runs
from firmware_bridge.files.recording import Recording, open_recording

__all__ = ["Recording", "SettingNeeded", "join_runs", "open_recording"]
