"""Random lessons and questions, whose words are common and rare as real ones are."""

WORDS = [
    f"{a}{b}" for a in ("grip", "push", "lift", "turn", "wipe", "pour") for b in "abcfhkmnoprt"
]


def lesson(rng):
    words = [WORDS[int(len(WORDS) * rng.random() ** 3)] for _ in range(rng.randint(2, 9))]
    context = {"tool": rng.choice(WORDS[:4]), "p": [rng.random(), rng.random()]}
    return {"insight": " ".join(words), "context": context, "confidence": rng.choice([0.6, 0.9])}


def question(rng):
    options = {"query": rng.choice(["*", *[lesson(rng)["insight"]] * 5]), "n": 10}
    if rng.random() < 0.5:
        options["context_filter"] = rng.choice([{"tool": WORDS[0]}, {"p.0": {"$lt": 0.02}}])
    if rng.random() < 0.3:
        options["spatial_sort"] = {"field": "p", "target": [rng.random(), rng.random()]}
    return options | {"min_confidence": rng.choice([0, 0, 0.7])}


def fill(memory, rng, count):
    sessions = [memory.start_session()["session_id"] for _ in range(10)]
    memory.learn_many(lesson(rng) | {"session_id": rng.choice(sessions)} for _ in range(count))
