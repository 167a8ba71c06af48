"""Pages for people. They hold nothing of a model, so they need no key."""
