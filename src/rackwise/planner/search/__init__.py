"""The methods that change replica sets. The files in `goals` choose among them."""
