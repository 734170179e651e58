"""English synonyms and frames.

Two words are synonyms here only if no sense of either tells two notes apart. A word with another
sense ("lift", "store", "like") is listed with the neighbours that fix its sense, or not at all.
"""

from robotmem.core.sameness import english, units
from robotmem.core.sameness.paraphrase import verbs
from robotmem.core.sameness.paraphrase.frames import Amount, Run, Slot, kept
from robotmem.core.sameness.phrases import rows, words

_VERBS = """
solve: resolve
empty: empty out
print: print out
dry: dry off
rinse: rinse off
sweep: sweep up
test the: test out the
shut down: power down
happen: take place
find out: figure out
wake: wake up
open the: open up the
lift the: lift up the
climb: climb up
tidy: tidy up
use: make use of
decide to: make a decision to
depend on: rely on | depend upon
return the: give back the
charge the: recharge the
stop working: cease working | quit working
start: commence | start up
stop: come to a stop | come to a halt
fetch: retrieve | go and get
delete: erase
notify: inform
answer: reply to | respond to
charge: charge up
slow down: decelerate | decrease speed | decrease the speed | decrease your speed | lower your speed
speed up: accelerate | increase speed | increase the speed | increase your speed
enter: go into | come into
wait for: await
look for: search for
look at: take a look at | have a look at
inspect: examine
discard: throw away | throw out | dispose of
cancel: call off
connect: hook up
fill: fill up
clean: clean up
wipe: wipe down
warm: warm up
cool: cool down
heat: heat up
finish: finish up
boot: boot up
modify: alter
replace: swap out
collide with: crash into
tip over: topple | topple over
overheat: get too hot | become too hot | run too hot
jam: get stuck | get jammed | become stuck
sanitize: sanitise
analyze: analyse
organize: organise
synchronize: synchronise | sync
localize: localise
prioritize: prioritise
talk to: speak to | speak with | talk with
phone: telephone
scare: frighten
stay away: keep away
contact: get in touch with
consider: take into account
"""
_INFLECTED = "".join(
    f"{group[0]}: {' | '.join(group)}\n"
    for name, others in rows(_VERBS)
    for group in zip(*map(verbs.forms, (name, *others)), strict=True)
)
_DAYS = words("monday tuesday wednesday thursday friday saturday sunday weekday weekend")
_CALENDAR = "".join(f"every {day}: each {day}\n" for day in _DAYS) + "".join(
    f"every {span}: each {span} | once a {span} | once per {span} | once every {span}\n"
    for span in words("hour day week month year morning evening night shift")
)

SYNONYMS = f"""{_INFLECTED}{_CALENDAR}\
help: assistance
back door: rear door
back wheel: rear wheel
back camera: rear camera
high speed: high velocity
wrinkled: creased
blurry: blurred
shiny: glossy
ill: unwell
deadline: due date
in writing: in written form
as soon as: the moment that
every: every single | each
each other: each other
during: in the course of
a few: a handful of
the same as: identical to
different from: different than | different to
have a problem: have an issue
problem with: issue with
made of: made from | made out of
both: both of the | both of
all: all of the | all the
every: each of the | each one of the | every one of the
think: think that
know the: know that the
need to charge: need to recharge
on the table: on the tabletop
very: extremely
cheap: inexpensive
costly: expensive | pricey
easy to: simple to
unhappy: not happy
vegetarian: a vegetarian
vegan: a vegan
favorite: favourite
behavior: behaviour
neighbor: neighbour
labeled: labelled
canceled: cancelled
program: programme
disk: disc
mom: mum
by email: via email | over email | through email
by phone: via phone | over the phone
is responsible for: is in charge of
is enough for: is good enough for
is full: is completely full
is empty: is completely empty
is likely to: will probably
might: may possibly
no longer: not any longer
anymore: any more | any longer
photo: photograph
picture of: photo of | photograph of
medicine: medication | meds
trash: garbage | rubbish
information: info
configuration: config
documentation: docs
repository: repo
directory: folder
database: db
specification: spec
laboratory: lab
temperature of: temp of
fix the problem: solve the problem | resolve the problem | fix the issue | resolve the issue
minimum of: min of
email: e mail
cellphone: cell phone | mobile phone
restroom: washroom | lavatory
stairs: staircase | stairway
entrance: entryway
wrench: spanner
car: automobile
bike: bicycle
truck: lorry
child: kid
colleague: coworker | co worker
doctor: physician
stovetop: cooktop
countertop: worktop | counter top
microwave: microwave oven
charging dock: charging station | charge station
emergency stop: estop | e-stop | e stop
power outage: power cut | blackout
outlet: power outlet | power socket | wall socket | wall outlet
power cable: power cord
robot arm: robotic arm
parking lot: car park
sunlight: sunshine
short answer: brief answer | concise answer
short reply: brief reply | concise reply | brief response | concise response | short response
afraid of: scared of | frightened of | fearful of
broken: busted
out of service: out of order
faulty: defective
fragile: delicate | breakable
dangerous: hazardous | unsafe
huge: enormous
dirty: soiled
transparent: see through
unreliable: not reliable
unstable: not stable
unavailable: not available
inaccurate: not accurate
unreachable: not reachable | out of reach
impossible: not possible
unnecessary: not necessary | not needed
forbidden: prohibited | not allowed | not permitted
difficult: tricky
whole: entire
extra: additional
enough: adequate
many: numerous
fairly: quite | somewhat
slightly: a bit | a little bit
usually: normally | ordinarily | most of the time | in most cases | as a rule
sometimes: at times | now and then | from time to time | once in a while
always: at all times
mostly: mainly | largely | for the most part
maybe: perhaps | possibly
probably: most likely
now: currently | right now | at the moment | at present | presently
immediately: instantly | without delay
manually: by hand
quickly: speedily
carefully: with care | cautiously
halfway: midway | half way
again: once more | once again
also: additionally
only: solely | exclusively
someone: somebody
anyone: anybody
everyone: everybody
nobody: no one
toward: towards
forward: forwards
backward: backwards
upward: upwards
downward: downwards
afterward: afterwards
beside: alongside | right beside
opposite: across from | opposite to
behind: in back of
except: except for | apart from
despite: in spite of
about the: regarding the | concerning the
if: in the event that
as long as: so long as | provided that
at the same time: simultaneously
in the morning: during the morning
at night: during the night | in the night | at nighttime
during the day: in the daytime | during the daytime
noon: midday
could not: was unable to | was not able to
managed to: was able to
should: ought to
want: would like
tend to: is prone to | is apt to
have no: do not have any | do not have a
there is no: there is not any | there is not a
ensure: see to it that
remember to: do not forget to
too quickly: too fast
"""

_PARTS = words("""
    door gate handle lid cover cap rim edge corner surface base wheel motor battery camera sensor
    arm gripper screen lens button switch cable port drawer leg entrance exit floor wall roof
    window light fan filter firmware software driver name address number weight height width
    length speed size color temperature capacity range position location password status price
    version log map payload pressure voltage brake belt tray charger signal
""")
_OPPOSITES = {
    **{"long": "short", "wide": "narrow", "big": "small", "high": "low", "strong": "weak"},
    **{"fast": "slow", "bright": "dark", "tight": "loose", "thick": "thin", "deep": "shallow"},
}
_ACTIONS = {
    **{"calibration": "calibrate", "recalibration": "recalibrate", "replacement": "replace"},
    **{"inspection": "inspect", "lubrication": "lubricate", "adjustment": "adjust"},
    **{"alignment": "align", "approval": "approve", "confirmation": "confirm"},
    **{f"a {verb}": verb for verb in words("restart reset repair update upgrade charge check")},
}
_MANNERS = english.MANNERS | words("immediately automatically manually regularly thoroughly")
_PUNCTUATION = frozenset(',.:;!?()-"')
# A phrase with one of these has a reach, which moving it would change.
_SCOPED = english.NEGATIONS | english.QUANTIFIERS | english.FOCUS | words("few most always no")
_JOINTS = (
    english.CONNECTIVES | english.SUBORDINATORS | _PUNCTUATION | words("that which who because")
)
_NOT_IN_A_NAME = _JOINTS | _SCOPED | english.AUXILIARIES | english.PREPOSITIONS | words("it there")
_NAMES = words("you we i")
# After one of these, "if" asks whether and "when" asks at what time.
_ASKING = words("""
    ask check know see tell test confirm report log record note learn find decide determine wonder
    show notify remember forget say matter sure unclear unknown detect predict as even only
""")
# The object of these keeps its number in a command and nowhere else, so it cannot move into one.
_UNCOUNTED = [verb for verb in verbs.ALL if verb.plain not in english.HANDLING]
_AGENTIVE = [verb for verb in verbs.ALL if verb.plain in verbs.AGENTIVE]
_PLACES = words("in on at near under above behind beside between opposite outside")

SLOTS: dict[str, Slot] = {
    "thing": Run(5, _NOT_IN_A_NAME | _NAMES),
    "name": Run(3, _NOT_IN_A_NAME | english.ARTICLES | _NAMES),
    "phrase": Run(12, _JOINTS | _SCOPED | english.AUXILIARIES),
    "clause": Run(20, _JOINTS | _SCOPED),
    "event": Run(20, _JOINTS | _SCOPED | _ASKING),
    "rest": Run(30, _JOINTS),
    "told": Run(30, _ASKING),
    "verb": {verb.plain: verb.plain for verb in verbs.ALL},
    "verb_as_ing": {verb.plain: verb.ing for verb in verbs.ALL},
    "doing": {verb.ing: verb.ing for verb in verbs.ALL},
    "doing_as_done": {verb.ing: verb.participle for verb in verbs.ALL},
    "done": {verb.participle: verb.participle for verb in verbs.ALL},
    "done_as_verb": {verb.participle: verb.plain for verb in _UNCOUNTED},
    "caused_as_verb": {verb.participle: verb.plain for verb in _AGENTIVE},
    "caused_as_past": {verb.participle: verb.past for verb in _AGENTIVE},
    "action_as_done": {noun: verbs.forms(verb).participle for noun, verb in _ACTIONS.items()},
    "opposite": _OPPOSITES,
    "amount": Amount(),
    "dimension": {
        **{"tall": "height", "high": "height", "in height": "height", "wide": "width"},
        **{"in width": "width", "long": "length", "in length": "length", "deep": "depth"},
        **{"thick": "thickness", "in diameter": "diameter"},
    },
    "measure": kept(*units.QUANTITIES & _PARTS | words("capacity range price thickness diameter")),
    "setting": kept("force", "torque", "pressure", "speed", "clearance"),
    "best": kept("best", "maximum", "minimum", "default", "ideal", "right", "safest"),
    "wait": kept("wait", "waiting", "waited", "pause"),
    "drop": kept("drop", "fall", "go", "dip"),
    "event_verb": kept(
        *words("slip slide drift stall jam overheat fail crash stop restart vibrate shake leak"),
        *words("fall break crack tilt spin skid freeze squeak wobble flicker stick rust"),
    ),
    "judgement": kept(*words("dangerous safe easy difficult risky slow impossible forbidden")),
    "ease": kept("easy", "difficult", "impossible", "safe"),
    "doing_as_verb": {verb.ing: verb.plain for verb in verbs.ALL},
    "past": kept(*(verb.past for verb in verbs.ALL)),
    "done_as_past": {verb.participle: verb.past for verb in verbs.ALL if verb.past != verb.plain},
    "furniture": kept(*words("table desk shelf counter tray conveyor")),
    "how": kept(*_MANNERS, "twice", "once"),
    "property": kept(*english.PROPERTIES - {"light", "round"}, "blurry", "noisy", "slow", "warm"),
    "room": kept(
        *words("kitchen bathroom bedroom garage basement lobby hallway office lab warehouse"),
        *words("greenhouse garden workshop yard attic cellar"),
        *("living room", "server room", "meeting room"),
    ),
    "part": kept(*_PARTS),
    "manner": kept(*_MANNERS),
    "place": kept(*_PLACES),
    "preposition": kept(*english.PREPOSITIONS - {"of", "by"}),
    "be": kept("is", "was", "is not"),
    "can": kept("can", "can not", "could not"),
    "when": kept("before", "after", "when", "while", "if"),
    "particle": kept("up", "down", "on", "off"),
    "phrasal": kept("pick", "put", "turn", "shut", "slow", "set"),
    "after_name": kept(
        *english.AUXILIARIES | english.PREPOSITIONS - {"of"} | english.SUBORDINATORS,
        *(form for verb in verbs.ALL for form in (verb.plain, verb.past) if form not in _PARTS),
        *(",", "$"),
    ),
    "after_clause": kept(*english.SUBORDINATORS | english.CONNECTIVES, ",", "$"),
    "next": kept(*english.SUBORDINATORS | english.PREPOSITIONS - {"of"}, "every", "and", ",", "$"),
    "start": kept("^", ","),
    "side": kept("left", "right"),
    "from": kept("from", "on", "to"),
    "frequency": {
        **{"hourly": "every hour", "daily": "every day", "nightly": "every night"},
        **{"weekly": "every week", "monthly": "every month", "yearly": "every year"},
    },
    "time": kept(
        *(f"every {span}" for span in words("hour day week month year morning evening night")),
        *words("today tomorrow yesterday tonight now"),
    ),
    "often": kept("usually", "often", "sometimes"),
}

FRAMES = """
{frequency} {next} => {frequency} {next}
# Advice, however it is introduced.
{start} (you should | you need to | you will need to) {verb} => {start} {verb}
{start} (ensure you | ensure to | be sure to | remember to) {verb} => {start} {verb}
{start} (it is best to | it is important to) {verb} => {start} {verb}
{start} (it is a good idea to | it is necessary to) {verb} => {start} {verb}
{start} you must => {start} must
{start} (you should | remember to | be sure to) always => {start} always
{start} (never | you should not | you should never | do not ever) {verb} => {start} do not {verb}
^ {thing} should be {done_as_verb} {next} => {done_as_verb} {thing} {next}
should never be => should not be
^ {thing} should not be {done_as_verb} {next} => do not {done_as_verb} {thing} {next}
^ {thing} must be {done_as_verb} {next} => must {done_as_verb} {thing} {next}
need {doing_as_done} {next} => need to be {doing_as_done} {next}
need {action_as_done} {next} => need to be {action_as_done} {next}
{when} you [are] {doing} => {when} {doing}
{when} you {verb_as_ing} => {when} {verb_as_ing}
while {doing} => when {doing}
# Where something is.
{be} (located | situated | positioned) {place} => {be} {place}
^ {thing} can be found {place} => {thing} is {place}
^ (you can | you will) find {thing} {place} => {thing} is {place}
^ there is {thing} {place} {thing2} $ => {thing} is {place} {thing2}
{be} kept (in | inside) the => {be} stored in the
{be} kept on the => {be} stored on the
{from} the {side} side {next} => {from} the {side} {next}
the {part} of the {name} {after_name} => the {name} {part} {after_name}
the {side} {part} of the {name} {after_name} => the {name} {side} {part} {after_name}
# Measures.
^ {thing} weigh {amount} $ => {thing} weight {amount}
^ {thing} is {amount} {dimension} $ => {thing} {dimension} {amount}
^ {thing} cost {amount} $ => {thing} price {amount}
^ {thing} have a {measure} [of] {amount} $ => {thing} {measure} {amount}
^ {thing} {measure} is {amount} $ => {thing} {measure} {amount}
^ {amount} is the {best} {phrase} $ => the {best} {phrase} is {amount}
{amount} of {setting} {next} => {setting} {amount} {next}
{start} [a] force {amount} is enough => {start} {amount} is enough
^ use [a] {setting} {amount} to {verb} {phrase} $ => {verb} {phrase} with {setting} {amount}
^ use {thing} to {verb} {thing2} $ => {verb} {thing2} with {thing}
^ {verb} {thing} using {thing2} $ => {verb} {thing} with {thing2}
{wait} for {amount} {next} => {wait} {amount} {next}
(take | need) {amount} to finish $ => take {amount}
{drop} < => drop <
# Who does what.
^ {thing} (is needed | is necessary) to {verb} => you need {thing} to {verb}
^ {thing} (is needed | is necessary) for {thing2} $ => {thing2} need {thing}
^ {thing} requested {thing2} $ => {thing} asked for {thing2}
^ allow {thing} to {verb} => let {thing} {verb}
^ {thing} is not working $ => {thing} do not work
^ {thing} should be {done_as_verb} {how} => {done_as_verb} {thing} {how}
(get | become) {property} {next} => become {property} {next}
^ the {name} in the {room} {verb} => the {room} {name} {verb}
^ the {name} in the {room} {be} => the {room} {name} {be}
^ {thing} (make | cause) {thing2} [to] {event_verb} $ => {thing} cause {thing2} to {event_verb}
^ it is {judgement} to {verb_as_ing} {phrase} $ => {verb_as_ing} {phrase} is {judgement}
^ {thing} is {ease} to {verb_as_ing} $ => {verb_as_ing} {thing} is {ease}
is incapable of {doing_as_verb} => can not {doing_as_verb}
is capable of {doing_as_verb} => can {doing_as_verb}
tend to {verb} => often {verb}
do not need {name} {after_clause} => need no {name} {after_clause}
do not need (a | any) {name} {after_clause} => need no {name} {after_clause}
^ {thing} got {done} {preposition} => {thing} was {done} {preposition}
^ {thing} have {done_as_past} $ => {thing} {done_as_past}
have stopped {doing} => stopped {doing}
{be} (sitting | lying | resting) (on | upon) the {furniture} => {be} on the {furniture}
{be} (mounted | installed | fitted) on => {be} mounted on
is now {doing} => is {doing}
^ the {name} which {verb} => the {name} that {verb}
^ {thing} successfully {past} {phrase} $ => {thing} {past} {phrase} successfully
^ {thing} {manner} {past} {phrase} $ => {thing} {past} {phrase} {manner}
^ {thing} (like | enjoy) {doing} => {thing} like {doing}
^ {thing} (like | enjoy) {name} $ => {thing} like {name}
^ {thing} like to {verb_as_ing} => {thing} like {verb_as_ing}
^ {thing} prefer to {verb_as_ing} => {thing} prefer {verb_as_ing}
^ {thing} start to {verb_as_ing} => {thing} start {verb_as_ing}
^ {thing} started to {verb_as_ing} => {thing} started {verb_as_ing}
^ {thing} {can} be {caused_as_verb} by {thing2} $ => {thing2} {can} {caused_as_verb} {thing}
^ {thing} is {caused_as_verb} by {thing2} $ => {thing2} {caused_as_verb} {thing}
^ {thing} was {caused_as_past} by {thing2} $ => {thing2} {caused_as_past} {thing}
^ {thing} is (caused by | because of) {phrase} $ => {phrase} cause {thing}
^ {thing} (is | can be) fixed by {doing} {phrase} $ => {doing} {phrase} fix {thing}
^ to fix {thing} , {verb_as_ing} {phrase} $ => {verb_as_ing} {phrase} fix {thing}
^ to {verb} {phrase} , {verb2} {phrase2} $ => {verb2} {phrase2} to {verb} {phrase}
^ it take {phrase} to {verb_as_ing} {phrase2} $ => {verb_as_ing} {phrase2} take {phrase}
^ {thing} take {phrase} to {verb_as_ing} $ => {verb_as_ing} {thing} take {phrase}
^ {thing} is used to {verb_as_ing} => {thing} is for {verb_as_ing}
^ {thing} is used for => {thing} is for
have (a | an) allergy to => is allergic to
have a {name} allergy {after_clause} => is allergic to {name} {after_clause}
(do not like | dislike) {name} => dislike {name}
prefer {name} over => prefer {name} to
is not {opposite} enough => is too {opposite}
(when | if) (it is | they are) {done} => when {done}
# Words that may stand in several places.
{phrasal} {thing} {particle} {after_clause} => {phrasal} {particle} {thing} {after_clause}
{start} (switch | power) {thing} on {after_clause} => {start} turn on {thing} {after_clause}
{start} (switch | power) {thing} off {after_clause} => {start} turn off {thing} {after_clause}
^ {time} [,] {event} $ => {event} {time}
^ {thing} is now {phrase} $ => {thing} is {phrase} now
^ {often} [,] the {name} is => the {name} is {often}
^ {often} [,] the {name} {verb} {next} => the {name} {often} {verb} {next}
^ {manner} {verb} {phrase} {after_clause} => {verb} {phrase} {manner} {after_clause}
^ {phrase} {manner} {preposition} {thing} $ => {phrase} {preposition} {thing} {manner}
^ {thing} {manner} {verb} $ => {thing} {verb} {manner}
^ if {clause} , [then] {told} $ => when {clause} , {told}
^ {told} if {rest} $ => {told} when {rest}
"""


def without_possessives(sentence: list[str]) -> list[str]:
    """The robot's battery is the robot battery. The user's guide need not be the user guide."""
    return [
        token[:-2] if token.endswith("'s") and _names_a_part(sentence[i + 1 : i + 3]) else token
        for i, token in enumerate(sentence)
    ]


def _names_a_part(following: list[str]) -> bool:
    is_sided = following[:1] in (["left"], ["right"])
    return not _PARTS.isdisjoint(following[is_sided : is_sided + 1])
