from firmware_bridge.files.export.loaded import LoadedRecording as Material  # noqa: F401
