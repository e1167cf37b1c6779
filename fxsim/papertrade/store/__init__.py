"""The journal, and what is packed into it."""
