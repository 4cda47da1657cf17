"""Views of a timeline. Each is built from one view model, as plain text or as HTML."""
