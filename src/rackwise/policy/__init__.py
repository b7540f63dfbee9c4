"""Rules and the rack rule: which replica sets are legal, and what violates them."""
