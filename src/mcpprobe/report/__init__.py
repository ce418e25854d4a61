"""Private. Results as people read them."""
