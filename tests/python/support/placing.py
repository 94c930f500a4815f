"""Makes a large card stand in for one that is just too small."""

import anywarp

RESERVE_BYTES = 256 << 20
SIMULATOR_BYTES = 2 << 30


def utilization_for(llm, more):
    """The share of the card that holds what `llm` has there, and `more(what it has on the host)` bytes."""
    card, host = llm.info["placement"].values()
    known = {device["id"]: device["memory_bytes"] for device in anywarp.devices()}
    held = sum(count for key, count in card.items() if key.endswith("_bytes"))
    return (RESERVE_BYTES + held + more(host)) / known.get(llm.info["device"], SIMULATOR_BYTES)
