"""One module for each measurement. Its `measure(rig)` yields the figures of the rows in its `ROWS`."""
