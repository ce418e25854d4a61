"""Private. Named targets and many targets: starting them, sweeping them and checking them."""
