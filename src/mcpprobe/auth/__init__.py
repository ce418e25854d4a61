"""Private. The credentials that go with a target."""
