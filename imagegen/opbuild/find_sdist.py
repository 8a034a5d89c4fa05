"""Downloads the best sdist with pip's own finder and configuration: python find_sdist.py SPECIFIER FOLDER.

`pip download` would also run setup.py, and so import torch, only to learn a version that the file name already
gives. pip's modules are no stable interface, so this is a process of its own and the caller has a slower way.
"""

from __future__ import annotations

import hashlib
import sys
from importlib import import_module
from pathlib import Path


def download(specifier: str, folder: Path) -> None:
    command = import_module("pip._internal.commands").create_command("download")
    wanted = import_module("pip._vendor.packaging.specifiers").SpecifierSet(specifier)
    options, _ = command.parse_args(["--no-input", "--no-binary", "deepspeed"])
    with command.main_context():
        session = command.get_default_session(options)
        finder = command._build_package_finder(options=options, session=session)
        link = finder.find_best_candidate("deepspeed", wanted).best_candidate.link
        response = session.get(link.url_without_fragment, headers={"Accept-Encoding": "identity"}, stream=True)
        response.raise_for_status()
        content = response.raw.read()
    if link.hash and hashlib.new(link.hash_name, content).hexdigest() != link.hash:
        sys.exit(f"{link.filename} does not match its hash")
    (folder / Path(link.filename).name).write_bytes(content)


if __name__ == "__main__":
    download(sys.argv[1], Path(sys.argv[2]))
