"""From images to the text of their files. Nothing here looks at the host."""
