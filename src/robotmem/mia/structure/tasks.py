"""The template of an instruction, in either language.

Its objects and places are the entities. Its verbs, states, counts and directions are the work.
"""

import re
from itertools import groupby

from robotmem.mia.structure.template import ENTITY, NUMBER, Template, Word, neighbours
from robotmem.mia.structure.vocabulary import meaning_of, opposites_of, section_of

# Whoever puts a cup away has gone to it, found it and taken it, whether that is said or not.
_IMPLIED = ("go", "find", "take")
_LIGHT = ("take", "make", "do", "get", "check", "run", "play", "做", "打")
_SEVERAL = f"{ENTITY} {ENTITY}"  # a plural
_THINGS = ("name", "noun", "unknown", "verb", "adjective")


def instruction(words: list[Word]) -> Template:
    """In `words`, the language's reader has marked each "act", "state" and "quality"."""
    verbs = [meaning_of(word.text) for word in words if word.kind == "act"]
    work = {verb for verb in verbs if verb not in _IMPLIED} or {verbs[-1]}
    if work == {"take"} and any(word.text in ("to", "到") for word in words[1:]):
        work = {"put"}
    work |= {"again"} if verbs.count("put") > 1 else set()
    # In "get the weather in Rome" and "make the bed", a common noun says what to do.
    is_light = words[0].kind == "act" and words[0].text in _LIGHT and "put" not in work
    nouns_tell = is_light or any(word.capital for word in words)
    said: list[str] = []
    of_place = False  # Past a preposition, words describe a place and not the object.
    for before, word, after in neighbours(words):
        meaning, section, is_work = meaning_of(word.text), section_of(word.text), False
        if word.kind == "act":
            of_place = False
        elif word.kind == "negation":
            meaning, is_work = "not", True
        elif word.kind == "number" or section == "counts":
            # Neither a measure (5 cm) nor a label (room 5) is a count.
            counts = section_of(after.text) != "units" and after.kind not in ("edge", "mark")
            meaning = NUMBER if not counts else "" if meaning == "1" else meaning
            is_work = counts and not of_place
        elif section == "directions":
            # "Push it to the left" is work. "The left drawer" and "left of the sink" are places.
            is_work = not of_place or after.kind not in (*_THINGS, "of")
        elif section == "relations" or word.kind == "preposition":
            # "A bowl with a spoon in it" is two things to handle.
            is_work = "put" in work and (meaning == "under" or (meaning == "with" and not of_place))
            of_place = True
        elif section == "states" or word.kind in ("state", "quality"):
            # To wash the dirty cup is to wash the cup.
            is_work = not of_place and not opposites_of(meaning).intersection(verbs)
        elif word.text in ("and", "和") and {before.kind, after.kind} <= {*_THINGS, "article"}:
            is_work = not of_place
        elif word.kind in _THINGS and section not in ("quantities", "ends"):
            # So it does in "check the age of the pump".
            is_owned = after.text == "of" or (before.text == "的" and said[-1:] == [ENTITY])
            if word.kind != "noun" or not (nouns_tell or is_owned):
                several = not of_place and re.search("[^su]s$", word.text) and not word.capital
                meaning = _SEVERAL if several else ENTITY
        elif word.kind != "adverb" and section not in ("quantities", "ends"):
            continue
        said += [meaning] if meaning else []
        work.update([meaning] if is_work and meaning else [])
    text = " ".join(meaning for meaning, _ in groupby(said))
    gist = " ".join(meaning for meaning in said if meaning not in (ENTITY, _SEVERAL))
    # Of opposites the order matters: "from left to right", "open it, then close it".
    turns = [m for m in dict.fromkeys(said) if m in work and opposites_of(m) & work]
    skeleton = " ".join([*sorted(work.difference(turns)), *turns])
    return Template(text, skeleton, text, gist, "task")
