"""What a step function may do, given its standing with the cluster's lease."""

from typing import NamedTuple

from rackwise.model.admin import Lease

HANDOVER_SECONDS = 20  # a holder that was killed keeps the lease for 10, and for 10 more if its coordinator moves


class Standing(NamedTuple):
    may_start: bool
    refusal: str | None = None  # start nothing more, for good
    warning: str | None = None


def standing(lease: Lease, held_before: bool, waited: float, required: bool = False) -> Standing:
    match lease.state:
        case "held":
            return Standing(True)
        case "taken" if held_before or waited >= HANDOVER_SECONDS:
            return Standing(False, f"{lease.detail} holds the lease on this cluster. Wait for it, or stop it first.")
        case "taken":
            return Standing(False, warning=f"Waiting for the lease, which {lease.detail} holds.")
        case "unavailable" if required:
            return Standing(False, f"The lease cannot be had: {lease.detail}.")
        case "unavailable":
            return Standing(
                True, warning=f"Going on without the lease: {lease.detail}. Let nobody else change the cluster."
            )
        case "pending" if waited >= HANDOVER_SECONDS and not held_before and not required:
            return Standing(False, warning="Waiting for an answer about the lease.")
    return Standing(False)
