"""Running real hosts between a stand-in model and the tap."""
