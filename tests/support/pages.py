"""Reads a Markdown page: its code blocks, the calls of our commands in them, and its links."""

import re
import shlex
from dataclasses import dataclass

from markdown_it import MarkdownIt

PROGRAMS = ("imagegen", "imagegen-launch")
_SHELLS = ("sh", "bash", "shell", "console")
_MARKDOWN = MarkdownIt("commonmark").enable("table")


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str
    marker: str = ""  # from `<!-- example: MARKER -->` above it
    file_name: str | None = None  # from a first line such as `# train.yaml`


@dataclass(frozen=True)
class Call:
    line: int
    words: tuple[str, ...]
    variables: dict[str, str]
    stdout: str | None = None
    exit_code: int = 0
    nested: bool = False  # under another program, or after a pipe


def blocks(text):
    marker = ""
    for token in _MARKDOWN.parse(text):
        if token.type == "fence":
            named = re.match(r"# (\.?[\w-][\w./-]*\.[\w.]+|\.\w+)\n", token.content)
            content = token.content[named.end() :] if named else token.content
            yield Block(token.map[0] + 2 + bool(named), token.info.strip(), content, marker, named and named[1])
        found = token.type == "html_block" and re.match(r"<!-- example: (.*?) -->", token.content.strip())
        marker = found[1] if found else ""


def calls(block):
    if block.language not in _SHELLS:
        return
    for found in re.finditer(r"^(?:.*\\\n)*.*", block.text, re.MULTILINE):
        line = found[0].replace("\\\n", " ")
        if "imagegen" not in line or (block.language == "console" and not line.startswith("$ ")):
            continue
        number = block.line + block.text.count("\n", 0, found.start())
        code = re.search(r"# exit (\d)", line)
        lexer = shlex.shlex(re.sub(r"\d>(&\d|\S+)", "", line.removeprefix("$ ")), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words, piped = [], False
        for word in [*lexer, ";"]:
            if word not in (";", "&&", "||", "|", "&", "(", ")", "<("):
                words.append(word)
                continue
            if call := _call(number, words, int(code[1]) if code else 0, piped):
                yield call
            words, piped = [], word == "|"


def _call(line, words, exit_code, piped):
    variables, stdout = {}, None
    while words and re.match(r"\w+=", words[0]):
        name, _, variables[name] = words.pop(0).partition("=")
    while redirect := next((word for word in words if word in (">", ">>", "<")), None):
        index = words.index(redirect)
        stdout, piped = (stdout, True) if redirect == "<" else (words[index + 1], piped)
        del words[index : index + 2]
    names = [word.rpartition("bin/")[2] for word in words]
    if names[:1] and names[0] in PROGRAMS:
        return Call(line, (names[0], *words[1:]), variables, stdout, exit_code, piped)
    if "imagegen-launch" in names[:-1]:
        return Call(line, ("imagegen-launch", *words[names.index("imagegen-launch") + 1 :]), {}, nested=True)
    return None


def links(text):
    inline = (child for token in _MARKDOWN.parse(text) for child in token.children or ())
    return [token.attrs.get("href") or token.attrs["src"] for token in inline if token.type in ("link_open", "image")]


def anchors(text):
    """As GitHub makes them from headings."""
    tokens, found = _MARKDOWN.parse(text), []
    for heading in (tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"):
        slug = re.sub(r"[^\w -]", "", "".join(child.content for child in heading.children).lower()).replace(" ", "-")
        found.append(f"{slug}-{found.count(slug)}" if slug in found else slug)
    return found
