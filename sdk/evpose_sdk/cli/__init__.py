"""The SDK's commands. Each imports what it needs only after its arguments are parsed."""
