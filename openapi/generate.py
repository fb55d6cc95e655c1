"""Write openapi.json beside this file. A test fails when it differs from the server's."""

import json
from pathlib import Path

from kinfill.api.app import create_routes

text = json.dumps(create_routes().openapi(), indent=2, ensure_ascii=False)
Path(__file__).with_name("openapi.json").write_text(text + "\n", encoding="utf-8")
