"""Runs as `python -m` and as a plain script; launchers and sshd call back in through the latter."""

import sys

if __package__:
    from .cli import main
else:
    import os
    from importlib import import_module

    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    package = sys.modules["imagegen_runtime"] = type(sys)("imagegen_runtime")
    package.__path__ = [folder]
    main = import_module("imagegen_runtime.cli").main

sys.exit(main())
