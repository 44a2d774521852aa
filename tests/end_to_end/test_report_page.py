"""report.html in a real browser, from results that are stored or written here."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import command, opened_page

SAVED = Path(__file__).parent / "saved_runs"
MARKUP = """</code></pre><script>document.title = "ran"</script><img src=x> &amp; {{title}}"""


def way_out(change, seconds, **more):
    plain = {"kind": "edit", "lines": "", "file": None, "line": None, "in_patch": False}
    return {**plain, "change": change, "seconds": seconds, "proven_on": "command", **more}


@pytest.fixture
def run():
    return Path(shutil.copytree(SAVED / "finished_0_1_0", "run"))


def test_the_page_marks_the_guilty_line_and_times_the_workarounds(run):
    source = ["def f(x):", "", f"    return x.sin()  # {MARKUP}", "wide = " + "0" * 300]
    place = {"file": "/home/someone/private.py", "line": 12}
    result = json.loads((run / "result.json").read_text())
    result |= {
        "location": {**place, "module": "", "function": "f", "call": 2, "in_backward": False},
        "excerpt": {**place, "first_line": 10, "lines": source},
        "ways_out": [
            way_out(f"clone {MARKUP}", 0.0012, lines=source[2], in_patch=True, **place),
            way_out("upgrade to PyTorch 9.0.0", None, kind="upgrade", proven_on="reproducer"),
        ],
        "ways_tried": [MARKUP],
        "speeds": {"compiled": 0.0008, "eager": 0.0048, "of": "one call"},
    }
    (run / "result.json").write_text(json.dumps(result))
    command("report", run)

    with opened_page(run) as page:
        assert page.locator(".source code > *").all_text_contents() == source
        guilty = page.locator("mark")
        assert (guilty.text_content(), guilty.get_attribute("data-line")) == (source[2], "12")
        assert page.locator("script, img").count() == 0
        assert page.locator("td.time").all_inner_texts() == ["1.2 ms", "", "800 µs", "4.8 ms"]
        patched, _, eager = (bar.bounding_box()["width"] for bar in page.locator(".bar").all())
        assert patched / eager == pytest.approx(0.25, abs=0.02)
        assert "proven on your command; in workaround.patch" in page.inner_text(".workarounds")
        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    report = (run / "report.md").read_text()
    assert not [part for part in ("x.sin()", "wide", "private", "script") if part in report]
