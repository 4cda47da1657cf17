"""Small refund apps. Each correct one is followed by subclasses that differ from it by one planted bug."""
