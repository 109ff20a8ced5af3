"""Several readers of one project: who they are, their files, and how far they agree."""
