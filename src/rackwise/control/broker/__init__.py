"""The stages of `rackwise broker` and `rackwise elect`. Each carries on from what it finds, so a rerun resumes."""
