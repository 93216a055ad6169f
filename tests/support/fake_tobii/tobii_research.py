"""Stands in for Tobii's SDK, with the names and the behaviour of version 2.1. Put this folder on PYTHONPATH.

The trackers are described by the JSON file in $FAKE_TOBII, which a test may rewrite at any time.
"""

import json
import os
import threading
import time
from pathlib import Path
from types import SimpleNamespace

EYETRACKER_GAZE_DATA = "eyetracker_gaze_data"
EYETRACKER_STREAM_ERRORS = "eyetracker_stream_errors"
EYETRACKER_NOTIFICATION_CONNECTION_LOST = "eyetracker_notification_connection_lost"
EYETRACKER_NOTIFICATION_DISPLAY_AREA_CHANGED = "eyetracker_notification_display_area_changed"
EYETRACKER_NOTIFICATION_GAZE_OUTPUT_FREQUENCY_CHANGED = "eyetracker_notification_gaze_output_frequency_changed"
EYETRACKER_NOTIFICATION_CALIBRATION_CHANGED = "eyetracker_notification_calibration_changed"
STREAM_ERROR_INSUFFICIENT_LICENSE = "stream_error_insufficient_license"

_WORLD = Path(os.environ["FAKE_TOBII"])
_CALIBRATION = _WORLD.with_suffix(".calibration")  # what the tracker holds
_RATE_HZ = 120.0
_NAN = float("nan")


class EyeTrackerConnectionFailedError(Exception): ...


class EyeTrackerDisplayAreaNotValidError(Exception): ...


class EyeTrackerFeatureNotSupportedError(Exception): ...


class EyeTrackerInternalError(Exception): ...


class EyeTrackerLicenseError(Exception): ...


class EyeTrackerInvalidOperationError(Exception): ...


class EyeTrackerOperationFailedError(Exception): ...


def _world():
    return json.loads(_WORLD.read_text())


def _eye(side, x_mm, *, looking):
    fields = {
        "gaze_point_on_display_area": (0.75, 0.5) if looking else (_NAN, _NAN),
        "gaze_point_in_user_coordinate_system": (125.0, 170.0, 0.0) if looking else (_NAN,) * 3,
        "gaze_point_validity": int(looking),
        "pupil_diameter": 3.5,
        "pupil_validity": 1,
        "gaze_origin_in_user_coordinate_system": (x_mm, 170.0, 600.0),
        "gaze_origin_validity": 1,
    }
    return {f"{side}_{key}": value for key, value in fields.items()}


class EyeTracker:
    def __init__(self, serial):
        self._serial = serial
        self._callbacks = {}
        self._licensed = False

    @property
    def serial_number(self):
        return self._serial

    def get_gaze_output_frequency(self):
        return _RATE_HZ

    def get_display_area(self):
        if _world().get("no_display"):
            raise EyeTrackerDisplayAreaNotValidError
        return SimpleNamespace(top_left=(-250, 320, 0), top_right=(250, 320, 0), bottom_left=(-250, 20, 0))

    def apply_licenses(self, license_key_ring):
        self._licensed = license_key_ring == b"valid"
        return () if self._licensed else (SimpleNamespace(validation_result="license_expired"),)

    def retrieve_calibration_data(self):
        if error := _world().get("calibration_error"):
            raise globals()[error]
        return self._held()

    def _held(self):
        return _CALIBRATION.read_bytes() if _CALIBRATION.exists() else None

    def apply_calibration_data(self, calibration_data):
        while _world().get("hung"):
            time.sleep(3600)
        if calibration_data.startswith(b"bad"):
            raise EyeTrackerOperationFailedError
        _CALIBRATION.write_bytes(calibration_data)

    def subscribe_to(self, subscription_type, callback, as_dictionary=False):
        assert as_dictionary
        self._callbacks[subscription_type] = callback
        if subscription_type == EYETRACKER_GAZE_DATA:
            threading.Thread(target=self._stream, daemon=True).start()

    def _stream(self):
        """Samples come in bursts, well after their stamps."""
        stamp, held = time.monotonic(), self._held()
        while self._serial in (world := _world())["serials"]:
            if world.get("unlicensed") and not self._licensed:
                return self._callbacks[EYETRACKER_STREAM_ERRORS]({"error": STREAM_ERROR_INSUFFICIENT_LICENSE})
            time.sleep(0.05)
            if held != (held := self._held()):
                self._callbacks[EYETRACKER_NOTIFICATION_CALIBRATION_CHANGED]({"system_time_stamp": int(stamp * 1e6)})
            while stamp < time.monotonic():
                eyes = _eye("left", -30.0, looking=True) | _eye("right", 30.0, looking=False)
                stamps = {"device_time_stamp": int(stamp * 1e6) + 10**12, "system_time_stamp": int(stamp * 1e6)}
                if not world.get("silent"):
                    self._callbacks[EYETRACKER_GAZE_DATA](eyes | stamps)
                stamp += 1 / _RATE_HZ
        return self._callbacks[EYETRACKER_NOTIFICATION_CONNECTION_LOST]({"system_time_stamp": int(stamp * 1e6)})


def find_all_eyetrackers():
    return tuple(map(EyeTracker, _world()["serials"]))
