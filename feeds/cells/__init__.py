"""Reading one heading, number or date."""
