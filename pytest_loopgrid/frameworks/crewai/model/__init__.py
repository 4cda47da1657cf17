"""The script, as the framework's own models."""
