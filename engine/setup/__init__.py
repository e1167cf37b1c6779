"""From a blueprint to the loop's first state, with the plugins bound and the stages compiled."""
