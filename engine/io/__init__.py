"""What goes into the loop and what comes out: batches of rows, and the bus that delivers events."""
