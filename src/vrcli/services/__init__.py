"""The public services behind the built-in desks. Nothing generic imports them."""
