"""May these nodes stop, and may this move start? Each answer carries its reason."""
