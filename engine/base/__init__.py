"""What every other package needs: array types, durations, errors and the wording of messages."""
