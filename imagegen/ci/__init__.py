"""The GitHub Actions pipeline: its workflow file, and the commands that the workflow runs."""
