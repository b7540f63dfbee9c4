"""What a run may do, given its standing with the cluster's lease."""

from enum import Enum
from typing import NamedTuple

from rackwise.model.admin import Lease
from rackwise.model.observation import Permit

HANDOVER_SECONDS = 20  # a holder that was killed keeps the lease for 10, and for 10 more if its coordinator moves


class LeaseNeed(Enum):
    REQUIRED = "it changes nothing without the lease, as nobody is there to read a warning"
    WANTED = "it waits for the lease, but warns and goes on where there is none to be had"
    OPTIONAL = "it takes the lease if that is free, and waits for nobody"
    NONE = "it does not ask"


class Standing(NamedTuple):
    permit: Permit
    warning: str | None = None


def standing(lease: Lease, need: LeaseNeed, held_before: bool, waited_enough: bool) -> Standing:
    required, waiting = need is LeaseNeed.REQUIRED, Permit(may_start=False)
    match lease.state:
        case "unavailable" if required:
            return Standing(Permit(may_start=False, refusal=f"The lease cannot be had: {lease.detail}.", at_once=True))
        case "unavailable":
            return Standing(
                Permit(), f"Going on without the lease: {lease.detail}. Let nobody else change the cluster."
            )
        case state if state == "held" or need in (LeaseNeed.OPTIONAL, LeaseNeed.NONE):
            return Standing(Permit())
        case "taken" if held_before or waited_enough:
            why = f"{lease.detail} holds the lease on this cluster. Wait for it, or stop it first."
            return Standing(Permit(may_start=False, refusal=why, at_once=required or not held_before))
        case "taken":
            return Standing(waiting, f"Waiting for the lease, which {lease.detail} holds.")
        case "pending" if waited_enough and not held_before and not required:
            return Standing(waiting, "Waiting for an answer about the lease.")
    return Standing(waiting)
