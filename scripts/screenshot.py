"""Remakes docs/matrix.png from the committed evidence. It needs Chromium on PATH."""

import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from support.browser import chromium  # noqa: E402

TARGET = "typescript-sdk-1"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        report = Path(folder, "matrix.html")
        command = ["-m", "mcpprobe", "report", TARGET, "--root", PROJECT, "--output", report]
        subprocess.run([sys.executable, *command], check=True)
        page = browser.new_page(viewport={"width": 1400, "height": 900}, color_scheme="light")
        page.goto(report.as_uri())
        page.select_option("[name=status]", "violation")
        page.locator("td.must a[data-cell^='http.origin-403']").click()
        page.wait_for_selector("#citation")
        page.mouse.move(0, 0)
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=PROJECT / "docs/matrix.png")


if __name__ == "__main__":
    main()
