- id: imagegen-render-check
  name: imagegen render --check
  description: Fail if a matrix is incompatible, or the files rendered from it are stale.
  entry: imagegen render --check
  language: python
  pass_filenames: false
  # Locks, facts, requirements, .dockerignore and pyproject.toml all shape the output, and so does deleting a file.
  always_run: true
