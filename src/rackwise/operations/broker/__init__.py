"""`broker` and `elect`. Each draws up an agenda of the steps that are still needed, and `workflow` runs any of them."""
