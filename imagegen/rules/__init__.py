"""Small functions from an image to findings. Compatibility is judged here and nowhere else."""

from imagegen.rules.judgement import judge

__all__ = ["judge"]
