"""Each metric as docs/arrays.md states it, one pair of points at a time."""

import math

METRICS = {
    "euclidean": "euclidean",
    "cosine": "cosine",
    "weights": {"weights": [3, 0, 0.01, 1, 1, 2, 40]},
    "angles": {"angles": [0, 2, 6]},
    "quaternion": {"quaternions": [[6, 3, 4, 5]]},
    "pose": {
        "weights": [1, 2, 0.5, 0.3, 0.3, 0.3, 0.3],
        "angles": [2],
        "quaternions": [[3, 4, 5, 6]],
    },
}


def cosine(one, other):
    lengths = math.hypot(*one) * math.hypot(*other)
    return sum(a * b for a, b in zip(one, other, strict=True)) / lengths if lengths else math.nan


def distance(one, other, metric):
    """NaN where there is none."""
    if metric == "cosine":
        return 1 - cosine(one, other)
    metric = {} if metric == "euclidean" else metric
    gaps = {place: a - b for place, (a, b) in enumerate(zip(one, other, strict=True))}
    for place in metric.get("angles", []):
        gaps[place] = math.atan2(math.sin(gaps[place]), math.cos(gaps[place]))
    for places in metric.get("quaternions", []):
        alike = abs(cosine([one[place] for place in places], [other[place] for place in places]))
        gaps |= dict.fromkeys(places, 0) | {places[0]: 2 * math.acos(min(alike, 1))}
    weights = metric.get("weights", [1] * len(one))
    return math.hypot(*(weights[place] * gap for place, gap in gaps.items()))
