"""What LoopGrid Core decides, as pure functions of plain data."""
