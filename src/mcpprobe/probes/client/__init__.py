"""The rules for clients. They send nothing, and a server's run never imports them."""
