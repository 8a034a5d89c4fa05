"""Text that means something to bash, sbatch, Compose, the kubelet, YAML or Ansible."""

from hypothesis import strategies as st

_PIECES = [
    *"'\"`\\ #%!*~,;&|=é漢😀\t",
    *("$", "$$", "$HOME", "${HOME}", "$(id)", "$(HOME)", "$$(HOME)", "`id`", "\\n", "\\$"),
    *("{{ 6 * 7 }}", "{% raw %}", "{#", "}", "<< x >>", "<%", "%j", "EOF", "051", "no", "- ", "--x", "[a]"),
]


def _made_of(pieces):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=8).map("".join)


TEXTS = _made_of([*_PIECES, ": ", "\n", "\nEOF\n", "\n#SBATCH --nodes=9\n", "\n---\n"]) | st.just("")
LINES = _made_of([*_PIECES, ": "]).map("a{}z".format)
PATH_PARTS = _made_of(_PIECES).map("a{}z".format)
DEFAULTS = _made_of([piece for piece in _PIECES if not {*piece} & {*"${}"}])

PRINT_SELF = "import json, os, sys; print(json.dumps(dict(arguments=sys.argv[1:], env=dict(os.environ))))"


def escaped(text):
    """For a setting that may hold references."""
    return text.replace("$", "$$")
