"""The published JSON Schemas, as validators."""

import functools
import json
from pathlib import Path

from jsonschema import Draft202012Validator

FOLDER = Path(__file__).parents[2] / "docs" / "schemas"


@functools.cache
def validator(topic):
    return Draft202012Validator(json.loads((FOLDER / f"{topic}.json").read_text()))
