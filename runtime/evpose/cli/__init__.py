"""The commands. Each imports what it needs only after its arguments are parsed."""
