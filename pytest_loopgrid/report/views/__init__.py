"""One module for each thing that has a display. Each turns it into a `Panel`."""
