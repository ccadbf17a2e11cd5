"""The workspace on disk: open formats, changed only by atomic renames."""
