"""A loan crew that Sakshi governs and witnesses."""
