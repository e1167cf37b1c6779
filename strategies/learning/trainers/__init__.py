"""The parts that the learners are built from."""
