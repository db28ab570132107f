"""Finding the bottleneck, and measuring what a change does."""
