"""Follows the manual as a new user would, in one folder; `docs/contributing.md` has the rules."""

import re
import sys

from tests.e2e.harness import c

PAGES = ["compiling.md", "by-hand.md", "variants.md", "cli.md", "c.md"]
BLOCK = re.compile(r"^(?:<!-- (.*) -->\n)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)


def test_the_pages_work_in_order(tmp_path):
    options = {"cwd": tmp_path, "env": c.environment()}
    for page in PAGES:
        printed, compared = None, 0
        for note, language, text in BLOCK.findall((c.ROOT / "docs" / page).read_text("utf-8")):
            if note.startswith("file: "):
                (tmp_path / note.removeprefix("file: ")).write_text(text, "utf-8")
            elif note == "run: python":
                printed = c.output(sys.executable, "-c", text, **options)
            elif (note, language) == ("", "sh"):
                printed = c.output("sh", "-ec", text, **options)
            elif (note, language) == ("", "text"):
                assert printed == text, page
                compared += 1
            else:
                assert note == "untested", f"{page} has a block that nothing runs:\n{text}"
        assert compared > 0, page


def test_the_c_page_names_only_what_the_header_has():
    header = (c.ROOT / "capi/include/halvik.h").read_text()
    names = re.findall(r"`(halvik_\w+|HALVIK_\w+)[`*(]", (c.ROOT / "docs/c.md").read_text("utf-8"))
    assert len(names) > 10
    assert [name for name in names if name not in header] == []
