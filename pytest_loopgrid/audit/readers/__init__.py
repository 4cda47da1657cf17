"""Readers of the timeline: each works out one kind of fact, and judges nothing."""
