"""The picture store, batches, losses, optimiser and loop."""
