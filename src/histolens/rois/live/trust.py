"""How a detector's opinion is weighed against the strokes."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Demand:
    """What a mark asks for. Each pair is for none and for a class."""

    wanted: tuple[float, float]
    """The score, of which ½ is a tie."""
    noise: tuple[float, float]
    """Its variance."""


@dataclass(frozen=True)
class Trust:
    """The constants of live learning for one kind of detector."""

    alone: Demand
    """While all marks have one label."""
    reach: tuple[float, float]
    """Such marks cannot show where their label ends, so they act only this many patches far."""
    together: Demand
    alike: float
    """The weight of likeness, wherever two patches lie."""
    around: float
    """The further weight of likeness within a few glands of a mark."""
    beside: float
    """And within a few nuclei."""
    trend: float
    """The weight of a linear trend in the appearance, which reaches tissue unlike any mark."""
    lean: float
    """Score that is moved from none to the detected classes, once two labels are marked."""
    kept: float
    """The weight of the detector's opinion then."""
    taught: float
    """The weight of self-training then."""
    balance: float
    """How far a label is held back for having most of the marks."""
    ridge: float
    """The shrinkage of self-training."""
    majority: float
    """How much it counts there that a label is common."""
    per_label: float
    """What each label past the second adds to `majority`."""


UNTRAINED = Trust(
    alone=Demand(wanted=(0.9, 0.8), noise=(0.12, 3)),
    together=Demand(wanted=(0.7, 0.95), noise=(0.5, 0.4)),
    reach=(11, 280),
    alike=0.1,
    around=0.3,
    beside=0.4,
    trend=0.2,
    lean=0.13,
    kept=0.4,
    taught=2,
    balance=0.16,
    ridge=0.015,
    majority=0.15,
    per_label=0.3,
)
"""The built-in detector sees nuclei, so it misses the cytoplasm and lumina that ROIs include."""
TRAINED = Trust(
    alone=Demand(wanted=(0.88, 1.05), noise=(0.5, 0.55)),
    together=Demand(wanted=(0.84, 1.05), noise=(0.4, 0.19)),
    reach=(45, 100),
    alike=0.15,
    around=0.18,
    beside=0.7,
    trend=0.125,
    lean=0,
    kept=0.58,
    taught=2.8,
    balance=0,
    ridge=0.01,
    majority=0.4,
    per_label=0,
)
TRAINED_ON_CLASSES = replace(
    TRAINED,
    alone=Demand(wanted=(0.88, 0.95), noise=(0.5, 0.55)),
    reach=(30, 40),
    alike=0.05,
    trend=0.04,
)
"""A stroke of one class can wipe out a small one elsewhere, so strokes act more closely."""
