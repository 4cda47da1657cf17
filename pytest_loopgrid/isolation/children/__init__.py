"""A child process cannot reach the sandbox. So it refuses what its parent has replaced, and tells the parent."""
