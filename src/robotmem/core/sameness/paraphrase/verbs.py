"""The forms of the English verbs that frames and synonyms know."""

import re
from typing import NamedTuple

from robotmem.core.sameness.phrases import words

# The past, and the participle if that differs.
_IRREGULAR = """
    break broke broken | bring brought | build built | catch caught | choose chose chosen
    come came | cut cut | do did done | drive drove driven | eat ate eaten | fall fell fallen
    feed fed | find found | forget forgot forgotten | freeze froze frozen | get got
    give gave given | go went gone | hide hid hidden | hit hit | hold held | keep kept
    leave left | lose lost | make made | meet met | pay paid | put put | read read
    rebuild rebuilt | rerun reran rerun | reset reset | run ran run | see saw seen | send sent
    set set | shake shook shaken | shut shut | sit sat | speak spoke spoken | spin spun
    stand stood | sweep swept | take took taken | tell told | throw threw thrown | wake woke woken
    wear wore worn | write wrote written | become became become
"""
_PASTS = {
    verb: (forms[0], forms[-1])
    for verb, *forms in map(str.split, re.split(r"[|\n]", _IRREGULAR.strip()))
}
_DOUBLING = words("commit control forget reset rerun unplug prefer transfer submit unzip")
_ONE_SHORT_SYLLABLE = re.compile(r"[^aeiou]*[aeiou][^aeiouwxy]")


class Forms(NamedTuple):
    plain: str
    ing: str
    past: str
    participle: str


def forms(phrase: str) -> Forms:
    """Of a verb, or of a phrase that begins with one."""
    verb, space, rest = phrase.partition(" ")
    doubles = verb in _DOUBLING or _ONE_SHORT_SYLLABLE.fullmatch(verb)
    stem = verb + verb[-1] if doubles else verb if verb.endswith("ee") else verb.removesuffix("e")
    regular = re.sub(r"(?<=[^aeiou])y$", "i", stem).removesuffix("e") + "ed"
    inflected = (verb, f"{stem}ing", *_PASTS.get(verb, (regular, regular)))
    return Forms(*(form + space + rest for form in inflected))


# With "by", these name who does it. "Parked by the door" and "stopped by 5" do not.
AGENTIVE = words("""
    cause trigger block control power detect damage fix prevent affect confuse scare handle
    require use support reject accept approve own manage maintain generate produce send
    charge clean cover protect monitor operate drive scratch break limit disturb attract read
    hold see reach recognize
""")
OTHERS = words("""
    add adjust align answer apply approach arrive ask attach avoid back boot brake bring build
    calibrate cancel carry catch change check choose clear climb close come commit confirm
    connect cook cool copy crash cross cut decrease delete deliver deploy disable disconnect
    dock download drain drift drop dry eat edit empty enable enter fail fall feed fetch fill find
    finish flash flush fold follow freeze get give go grasp hit home increase insert inspect
    install jam keep knock label launch leak leave lift load lock log loosen lower lubricate make
    measure merge mop mount move navigate need notify open overheat pack park pass pay pick plan
    plug pour prefer press print publish pull push put reach rebuild recalibrate recharge record
    refill release reload remove repair replace report reset restart retry return reverse
    review rinse rotate run sanitize save scan seal see serve set shake slip slow sort spin stack
    stall start stay stick stop store sweep switch sync take tell test throw tighten touch try
    turn unload unlock unplug update upgrade upload vacuum wait wake warm wash water wear weigh
    wipe work write zero
""")
ALL = [forms(verb) for verb in sorted(AGENTIVE | OTHERS)]
