import re

from kinfill.settings import Settings
from tests.deployment.image import REPOSITORY


def test_the_manual_lists_every_setting():
    manual = (REPOSITORY / "docs/deployment.md").read_text()
    table = manual.partition("## Settings")[2].partition("\n## ")[0]
    listed = set(re.findall(r"^\| `([A-Z_]+)` ", table, re.MULTILINE))
    assert listed == {name.upper() for name in Settings.model_fields} | {"CACHE_DIR"}


def test_origins_are_split_and_secrets_stay_out_of_reprs(monkeypatch):
    monkeypatch.setenv("KINFILL_CORS_ORIGINS", "https://a.example, https://b.example")
    monkeypatch.setenv("KINFILL_DATABASE_URL", "postgresql://user:hunter2@db/x")
    assert Settings().cors_origins == ("https://a.example", "https://b.example")
    assert "hunter2" not in repr(Settings())
