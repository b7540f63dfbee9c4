"""The figures and sentences that say why a plan is as it is."""
