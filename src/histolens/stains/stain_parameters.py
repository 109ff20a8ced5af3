"""The settings of stain separation and normalization, with their ranges and meanings."""

from histolens.common.parameter import Choice, Parameter

METHODS = Choice(
    "method",
    "Method",
    "How the stain colours are estimated.",
    {
        "bayes": "Automatic (variational Bayes)",
        "published": "Variational Bayes as published",
        "macenko": "Macenko",
        "ruifrok": "Fixed vectors (Ruifrok)",
    },
    default="bayes",
)
BAYESIAN_METHODS = ("bayes", "published")
"""The methods that use β, α and γ."""

STAIN_SET_NAMES = ("H&E", "H-DAB", "H-AEC", "H-PAS", "Trichrome")
AUTOMATIC = "auto"
"""In place of a stain set: the one that each image is recognised to have."""

BETA = Parameter(
    "beta",
    "Trust in the pixels",
    "How closely the stains follow each pixel. Lower it for a noisy image, to smooth all stains.",
    0.3,
    300,
    symbol="β",
    logarithmic=True,
)
ALPHA = Parameter(
    "alpha",
    "Smoothness",
    "How much this stain is smoothed. Raise it to remove grain, lower it to keep fine detail.",
    0.3,
    3000,
    symbol="α",
    logarithmic=True,
)
GAMMA = Parameter(
    "gamma",
    "Trust in the standard",
    "Low takes this stain's colour from the image, high takes the standard colour, "
    "and 1 is halfway.",
    0.01,
    100,
    symbol="γ",
    logarithmic=True,
)
SHARED_SETTINGS = (BETA,)
PER_STAIN_SETTINGS = (ALPHA, GAMMA)

STRENGTH = Parameter(
    "strength",
    "Strength",
    "How far the colours move towards the reference: 0 leaves the image as it is.",
    0,
    1,
)
