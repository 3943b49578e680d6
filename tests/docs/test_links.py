"""What the manual points to is there."""

import pkgutil
import re
from functools import cache, reduce

import pytest
from manual import PAGES, ROOT, anchors, links, quoted

import lamella as lm
from lamella import cli

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@each_page
def test_links_and_anchors_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        generated = target.parent.name == "reference"  # The site's build checks the anchors of those.
        return target.exists() and (not anchor or generated or anchor in anchors(target))

    assert [link for link in links(page) if "://" not in link and not resolves(link)] == []


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.stem)
def test_no_link_leaves_the_site_s_folder(page):
    assert [link for link in links(page) if link.startswith("../")] == []


@each_page
def test_names_in_the_prose_exist(page):
    for text in quoted(page):
        if found := re.match(r"lm\.([a-zA-Z][\w.]*\w)", text):
            reduce(getattr, found[1].split("."), lm)
        elif found := re.match(r"lamella\.(?!json\b)[\w.]*\w", text):
            pkgutil.resolve_name(found[0])


def test_the_site_s_menu_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert sorted(ROOT / "docs" / name for name in listed) == sorted(ROOT.glob("docs/**/*.md"))


@cache
def flags():
    commands = [cli.app[name] for name in cli.app if not name.startswith("-")]
    found = {
        name for command in commands for each in command.assemble_argument_collection() for name in each.names
    }
    return found | {name for name in cli.app if name.startswith("-")}


@each_page
def test_flags_in_the_prose_exist(page):
    spans = [text for text in quoted(page) if text.startswith(("--", "lamella "))]
    assert {flag for text in spans for flag in re.findall(r"--[a-z][\w-]*", text)} - flags() == set()


@each_page
def test_source_files_in_the_prose_exist(page):
    def exists(path):
        return (
            any(any(ROOT.glob(f"{folder}/**/{path}")) for folder in ("src", "native"))
            or (ROOT / path).exists()
        )

    paths = [text for text in quoted(page) if re.fullmatch(r"[\w/-]+\.(py|cpp|h|sh)", text)]
    assert [path for path in paths if not exists(path)] == []
