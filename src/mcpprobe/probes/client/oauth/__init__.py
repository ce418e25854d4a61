"""A client's side of authorization."""
