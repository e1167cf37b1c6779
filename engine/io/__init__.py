"""What goes into the loop and what comes out: batches of rows, events, and the bus that delivers them."""
