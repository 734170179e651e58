"""Word lists for English.

A rewrite may only join wordings that no two different lessons tell apart. "Cup" and "mug", "must"
and "should", "is" and "was" are left alone on purpose.
"""

from robotmem.core.sameness.phrases import words

CONTRACTIONS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "shan't": "shall not",
    "cant": "can not",
    **{
        f"{verb}{ending}": f"{verb} not"
        for verb in words("do does did is are was were has have had should must could would need")
        for ending in ("n't", "nt")
    },
    **{f"{subject}'s": f"{subject} is" for subject in words("it that there what here")},
    **{f"{subject}'re": f"{subject} are" for subject in words("we you they")},
    **{f"{subject}'ve": f"{subject} have" for subject in words("i we you they")},
    **{f"{subject}'ll": f"{subject} will" for subject in words("i we you they it")},
    "i'm": "i am",
    "let's": "let us",
}

IRREGULAR = {
    **{"are": "is", "were": "was", "has": "have", "does": "do", "goes": "go", "an": "a"},
    **{"shelves": "shelf", "knives": "knife", "halves": "half", "children": "child"},
    **{"tomatoes": "tomato", "potatoes": "potato", "buses": "bus", "lenses": "lens"},
}

# Not the plural of the word without its s, or a plural that tells an amount.
NOT_PLURAL = words("""
    glasses goods news means lens always sometimes besides perhaps whereas canvas bias alias
    series species axes bases leaves shorts pants jeans tights customs manners mains odds
    irons woods grounds quarters remains spectacles compasses scales contents premises savings
    windows others ones yours ours hers theirs tens dozens hundreds thousands millions times
    milliseconds seconds minutes hours days nights weeks months years
    millimeters millimetres centimeters centimetres meters metres inches degrees
    https ftps sftps mqtts ldaps
""")

# Before one of these, 's is "is" and no possessive.
AFTER_IS = words("too not a an the in on at still")

ARTICLES = words("a the")
# Before these words the article counts: "a few" is not "few", nor is "press the down button"
# "press down the button".
_PARTICLE_OR_ADJECTIVE = words("up down off on out open closed forward away")
BOUND_ARTICLES = {
    "a": words("few little bit number second third quarter time") | _PARTICLE_OR_ADJECTIVE,
    "the": words("most other time order rest") | _PARTICLE_OR_ADJECTIVE,
}
BOUND_BETWEEN = {
    *(("in", noun) for noun in words("front case put")),
    *((verb, "back") for verb in words("push pull move put slide bring take turn fold hold")),
    *((".", verb) for verb in words("clean empty dry close clear cool")),
}
# A text with one of these mentions words rather than uses them, so synonyms do not apply.
MENTIONS = words("command keyword word named called say password flag")

# A letter after one of these is a name: "room a".
LABELLED = words("""
    room bin shelf zone area aisle bay dock gate door station cell line lane row column slot port
    pin channel phase axis joint link arm robot gripper camera sensor motor tool tray box table
    point position pose plan option mode type class grade model part side face button switch
    valve conveyor belt building block floor level section site unit team group set case rack
    route path waypoint marker tag fixture pad finger wheel battery charger drawer cabinet pallet
    container vitamin version variant policy strategy method step stage task test trial lab
""")
# A capital A before one of these is a name too, even at the start of a sentence.
LABELLED_AFTER = words("phase channel wing block")

PREPOSITIONS = words("""
    in on at for with without near under above below over behind beside inside outside during
    from to by into onto across along around between through toward against off of within
""")
SUBORDINATORS = words("if when while before after once unless until")
CONDITIONS = words("if when unless until once whether")
CONNECTIVES = words("and or but then so nor yet however otherwise instead except although though")
AUXILIARIES = words(
    "is was be been being have had do did can could will would may might must should"
)
NEGATIONS = words("not no never none neither nor nothing nobody without hardly rarely seldom")
# Words whose reach depends on where the phrases around them stand.
FOCUS = words("only even just also either first again")
QUANTIFIERS = words("all every each any some both")
FUNCTION_WORDS = PREPOSITIONS | SUBORDINATORS | CONNECTIVES | AUXILIARIES | ARTICLES
PRONOUNS = words("it they")
DIRECTIONS = words("left right up down forward backward back first last again")
MANNERS = words("slowly quickly gently carefully firmly lightly smoothly softly")
HANDLING = words("""
    pick put place take bring carry move remove fetch get grab grasp lift open close turn tighten
    loosen replace raise lower release lock unlock shut grip retrieve swap
""")
PARTICLES = {
    "pick": words("up"),
    "put": words("down"),
    "turn": words("on off"),
    "plug": words("in"),
}
PROPERTIES = words("""
    rigid soft hard light heavy wet dry smooth rough flat round thin thick small large tall short
    slippery sticky fragile stiff flexible porous shiny dark bright hot cold sharp stable narrow
    wide transparent reflective loose tight empty full clean dirty oily dusty brittle sturdy
""")

# Left out of a cause when words are counted for Jaccard.
GLUE = (PREPOSITIONS | PRONOUNS) | words("""
    is was be been have had do can would and its their them this that there too very enough
    它 们 的 是 很 太 了 有 会
""")

# Each line: the plain form, the -ing form and the past of verbs that mean the same.
_VERBS = """
grasp grasping grasped | grab grabbing grabbed | grip gripping gripped
put putting put | place placing placed
lift lifting lifted | raise raising raised
start starting started | begin beginning began
stop stopping stopped | halt halting halted
close closing closed | shut shutting closed
decrease decreasing decreased | reduce reducing reduced
increase increasing increased | boost boosting boosted
need needing needed | require requiring required
use using used | utilize utilizing utilized | utilise utilising utilised | employ employing employed
choose choosing chose | select selecting selected
check checking checked | verify verifying verified
finish finishing finished | complete completing completed
happen happening happened | occur occurring occurred
stay staying stayed | remain remaining remained
allow allowing allowed | permit permitting permitted
try trying tried | attempt attempting attempted
repair repairing repaired | mend mending mended
buy buying bought | purchase purchasing purchased
show showing showed | display displaying displayed
help helping helped | assist assisting assisted
center centering centered | centre centring centred
recognize recognizing recognized | recognise recognising recognised
initialize initializing initialized | initialise initialising initialised
stabilize stabilizing stabilized | stabilise stabilising stabilised
minimize minimizing minimized | minimise minimising minimised
maximize maximizing maximized | maximise maximising maximised
optimize optimizing optimized | optimise optimising optimised
"""
_VERB_REWRITES = "".join(
    f"{forms[0]}: {' | '.join(forms)}\n"
    for line in _VERBS.strip().splitlines()
    for forms in zip(*(verb.split() for verb in line.split("|")), strict=True)
)
# Of an amount, "raise" is "increase". Of a load, it is not.
_AMOUNTS = words("""
    speed velocity force stiffness gain pressure temperature torque damping threshold voltage
    limit cap rate timeout exposure payload
""")
_AMOUNT_REWRITES = "".join(
    f"{plain} {amount}: {verb} the {amount} | {verb} {amount}\n"
    for amount in _AMOUNTS
    for plain, verb in (
        ("increase", "raise"),
        ("increasing", "raising"),
        ("decreasing", "lowering"),
    )
) + "".join(f"decrease {amount}: lower the {amount}\n" for amount in _AMOUNTS)
_STATE_REWRITES = "".join(
    f"{when} {state}: {when} it is {state} | {when} they are {state}\n"
    for when in ("when", "if")
    for state in PROPERTIES
)

REWRITES = f"""{_VERB_REWRITES}{_AMOUNT_REWRITES}{_STATE_REWRITES}\
: please | kindly | actually | basically | really | simply | obviously | of course | definitely
: in fact | , in fact , | , by the way | , for the record | , fyi | , actually | , actually ,
not really: not really
not simply: not simply
not obviously: not obviously
not definitely: not definitely
change of course: change of course
large: big
larger: bigger
largest: biggest
fast: quick | rapid | speedy
quickly: rapidly | swiftly
faster: quicker | more quickly
fastest: quickest
difficult to: hard to
enough: sufficient
not enough: insufficient
slippery: slick
often: frequently
usually: typically | generally
rarely: seldom
sometimes: occasionally
almost: nearly
immediately: right away | straight away
completely: fully | entirely | totally
correctly: properly
incorrect: wrong
best: optimal
work best: worked best | perform best | performed best
work well: worked well | perform well | performed well
work better: worked better | perform better | performed better
work on: worked on
work for: worked for
work with: worked with
prevent: prevented
improve: improved
produce: produced | yield
cause: caused | lead to | led to | result in | resulted in
caused by: caused by
maximum: max
near: close to | near to
closer to: nearer to
beside: next to | adjacent to
under: underneath | beneath | below
on: upon
on top of: atop | on the top of
in: inside | inside of
outside: outside of
off: off of
before: prior to
when: whenever
while: whilst
until: till
among: amongst
although: even though
to: in order to | so as to
instead of: rather than
and: &
then: and then | , and then | after that | , and after that
must: have to
can: is able to
can not: is unable to | is not able to
ensure: make sure | make sure that | ensure that | be sure that
turn on: switch on | power on
turn off: switch off | power off
anticlockwise: counterclockwise | counter clockwise | anti clockwise
left side: left hand side
right side: right hand side
gray: grey
color: colour
aluminum: aluminium
fiber: fibre
tire: tyre
fridge: refrigerator
sofa: couch
corridor: hallway
elevator shaft: lift shaft
trash can: garbage can | trash bin | garbage bin | rubbish bin | trashcan
tv: television
faucet: water tap
okay: ok
object: item
release: let go of
return to: go back to | come back to | head back to
turn the: rotate the
press the button: push the button
press button: push button
±: +/- | plus or minus
damage: harm
try again: retry
restart: reboot
is enough: suffice
tend to: have a tendency to
a lot of: lots of | plenty of
every time: each time
for example: for instance | e.g
toward: in the direction of
with: with the help of | by means of
near: in the vicinity of
wifi: wi fi
2 time: twice | 2 times
first: 1st
second: 2nd
third: 3rd
fourth: 4th
fifth: 5th
by handle: by its handle | by their handle | by the handle
because: this is because | that is because | the reason is that | due to the fact that
because of: due to | owing to | on account of | as a result of | thanks to
"""

ALSO_PLACES = words("around above over below under")
BEFORE_NUMBER = """
~: about | roughly | approximately | approx | approx . | around | circa | ≈
>: more than | greater than | higher than | above | over
<: less than | fewer than | lower than | below | under
>=: at least | no less than | a minimum of
<=: at most | no more than | a maximum of
last: last for | run for
last ~: last for about | last for roughly | last for around | last for approximately
last ~: run for about | run for roughly | run for around | run for approximately
"""

_REPORTS = [
    f"{subject} {verb}"
    for subject in ("i", "we", "i have", "we have", "it was")
    for verb in words("found noticed observed learned learnt discovered")
]
_REMINDERS = """
    note | notice | remember | keep in mind | bear in mind | be aware | it turns out | turns out
    | it turned out | it is worth noting | worth noting | it should be noted | just a note
    | it is important to note | it is worth mentioning | reminder | a reminder | just a reminder
    | experience shows
"""
_ASIDES = """
    tip | pro tip | hint | lesson | lesson learned | observation | heads up | for the record
    | as a reminder | in practice | in fact | by the way | well | okay | so | also | btw | nb
    | quick note | side note | note to self | important | for reference | for what it is worth
    | as it turns out | just so you know | honestly | interestingly | notably | importantly
    | in short | in other words | anyway | in my experience | in our experience | as a note
"""
# At the start of a sentence these say nothing about the lesson.
OPENERS = [
    *(f"{opener} that" for opener in _REPORTS + _REMINDERS.split("|")),
    *(f"{opener}{mark}" for opener in f"{_REMINDERS}|{_ASIDES}".split("|") for mark in ",:"),
    *(f"{subject} {verb}" for subject in ("i", "we") for verb in ("noticed", "observed")),
    *(f"{verb} that" for verb in ("found", "noticed", "observed", "learned")),
    *("just a heads up,", "just a heads up:", "a heads up,"),
    *("fyi", "just fyi", "remember to", "be sure to", "make sure to", "it turns out", "turns out"),
]

IRREGULAR_PASTS = words("was had did fell broke came went got took ran left began hit lost put cut")
# "Does not work because" gives a cause. "Did not fail because" may deny one.
NEGATED_ABILITIES = words("""
    work fit hold seal detect see reach open close stick grasp read help suit recognize register
    scratch damage crush
""")
# "Do not stop because the light is red" may mean that the light is no reason to stop.
REACTIONS = words("stop abort try skip assume trust ignore restart discard reject quit give slow")
# In a cause, one of these starts something that is no longer the cause.
BEYOND_CAUSE = (
    SUBORDINATORS
    | CONNECTIVES
    | words("""
        therefore thus hence whereas which must should always never avoid use try ensure
        only first provided assuming rather despite regardless apart excluding during
    """)
) - {"and"}
# Before "because", one of these makes the cause the point of the sentence.
QUALIFIERS = words("just only partly mainly mostly maybe perhaps probably possibly likely either")
