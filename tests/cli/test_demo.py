import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.deployment import run

ROOT = Path(__file__).parents[2]


def test_demo_plays_an_ipinyou_log_and_the_books_agree(tmp_path):
    def line(number):
        head = [
            f"{number:032x}",
            f"20130606{number:09}",
            1,
            "u",
            "Mozilla/5.0",
            "192.0.2.*",
            1,
            2,
            1,
            "site",
            "u",
            "null",
        ]
        slot = ["slot", 300, 250, 0, 1, 5, "creative", (300, 238)[number % 2], 20 + number % 60, "page", 1458, "null"]
        return "\t".join(map(str, head + slot)) + "\n"

    (tmp_path / "imp.txt").write_text("".join(map(line, range(900))))
    env = os.environ | {"BIDSHADE_REDIS_URL": "not the demo's"}
    result = json.loads(run("demo", "--log", tmp_path / "imp.txt", "--seconds", 3, "--json", env=env).stdout)
    assert result["auctions"] == sum(each["auctions"] for each in result["rounds"]) == 900
    assert result["ledger_spend"] == result["exchange_spend"] > 0
    assert result["rounds_over_budget"] == 0
    assert result["surplus_pct"] > 30  # What the prior earns, if no model is ready in time.


def test_wheel_holds_every_file_of_the_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    files = (path for path in (ROOT / "service").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert {str(path.relative_to(ROOT / "service")) for path in files} <= packed
