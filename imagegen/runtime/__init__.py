"""imagegen-launch, the entrypoint of every image.

Standard library only, Python 3.8, relative imports: an image holds this folder under another name. Modules on the
way to a plain command avoid `re`, `typing`, `json` and `subprocess`, each of which costs about as much as starting
Python.
"""
