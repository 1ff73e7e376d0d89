"""The batch: scheduling, limits and scoring."""
