"""Extract the translatable messages. `python -m tests.catalogs` updates the template and the catalogs."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import polib

from verbalizers.translation import LOCALE_DIRECTORY, TEMPLATE_PATH

ROOT = Path(__file__).parents[1]
PATTERNS = {
    ".html": re.compile(r"\{% gettext [^%]*%\}(.*?)\{% endgettext %\}", re.DOTALL),
    ".js": re.compile(r'\btranslate\("([^"]+)"'),
}


def extract_file_messages(path):
    if path.suffix in PATTERNS:
        return [" ".join(message.split()) for message in PATTERNS[path.suffix].findall(path.read_text())]
    calls = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
    arguments = [call.args[0] for call in calls if getattr(call.func, "id", "") in ("translate", "mark_translatable")]
    return [node.value for node in sorted(arguments, key=lambda node: node.lineno) if isinstance(node, ast.Constant)]


def extract_message_sources():
    sources = defaultdict(list)
    for path in sorted([*ROOT.glob("annotation/**/*"), *ROOT.glob("verbalizers/**/*.py")]):
        if path.suffix in (".py", *PATTERNS):
            for message in dict.fromkeys(extract_file_messages(path)):
                sources[message].append(path.relative_to(ROOT).as_posix())
    return dict(sources)


def update_catalogs():
    template = polib.POFile(wrapwidth=0)
    template.metadata = {"Content-Type": "text/plain; charset=UTF-8"}
    for message, paths in extract_message_sources().items():
        template.append(polib.POEntry(msgid=message, occurrences=[(path, "") for path in paths]))
    template.save(TEMPLATE_PATH)
    for path in LOCALE_DIRECTORY.glob("*.po"):
        catalog = polib.pofile(str(path), wrapwidth=0)
        texts = {entry.msgid: entry.msgstr for entry in catalog}
        catalog[:] = [polib.POEntry(msgid=entry.msgid, msgstr=texts.get(entry.msgid, "")) for entry in template]
        catalog.save()


if __name__ == "__main__":
    update_catalogs()
