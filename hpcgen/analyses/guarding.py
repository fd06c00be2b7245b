"""What epistasis and lmm share of the choice between guarded and nominal P values."""

from hpcgen.runtime.parts import Identity

# A nominal run has no such entry in its identity, and nor has a run of version 0.1.0.
_ENTRY = "the P values (--nominal or not)"
_GUARDS = "guarded, version 1"


def fingerprint(is_guarded: bool) -> Identity:
    return {_ENTRY: _GUARDS if is_guarded else None}


def resume_advice(stored: Identity, wanted: Identity) -> list[str]:
    """Return advice if the unfinished work has the other kind of P value, and else none."""
    if _ENTRY in wanted and _ENTRY not in stored:
        return ["It has nominal P values, as all of version 0.1.0 has: add --nominal to finish it."]
    if _ENTRY in stored and _ENTRY not in wanted:
        return ["It has guarded P values: leave out --nominal to finish it."]
    return []
