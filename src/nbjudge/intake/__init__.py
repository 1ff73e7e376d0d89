"""What students hand in: archives, rosters, and the repair of damaged notebooks."""
