"""Remakes docs/matrix.png from the committed evidence. It needs Chromium on PATH."""

import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from support.browser import chromium  # noqa: E402

VIEW = "group=core&revision=2025-11-25&disagree=1"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        report = Path(folder, "matrix.html")
        command = ["-m", "mcpprobe", "report", "--root", PROJECT, "--output", report]
        subprocess.run([sys.executable, *command], check=True)
        page = browser.new_page(viewport={"width": 1400, "height": 720}, color_scheme="light")
        page.goto(f"{report.as_uri()}#{VIEW}")
        page.locator("td.should a").first.click()
        page.wait_for_selector("#citation")
        page.mouse.move(0, 0)
        page.locator("#frame").evaluate("frame => frame.style.maxHeight = '470px'")
        top = page.locator("#matrix").evaluate("matrix => matrix.offsetTop")
        page.evaluate("top => scrollTo(0, top - 8)", top)
        page.screenshot(path=PROJECT / "docs/matrix.png")


if __name__ == "__main__":
    main()
