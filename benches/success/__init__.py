"""How many tasks a real model solves in brant."""
