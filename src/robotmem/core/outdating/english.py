"""Word lists for English. `words.Role` says what each role means."""

from robotmem.core.sameness import english as sameness
from robotmem.core.sameness.phrases import words

# An underscore joins the words of a phrase. The longest phrase wins.
ROLES = {
    "idle": """
        it them us there here please nearly almost any always usually normally just very quite fully
        completely totally really all each every per exactly about approximately roughly currently
        presently right_now at_the_moment at_present total in_total a_total_of last_week then
        officially finally permanently temporarily perfectly properly be being that at_most ~ ( ) "
        ' * ! you_can_reach you_can_find full_time part_time you_will_find can_be_found
        can_be_reached fyi note_that recently away mostly mainly typically generally only
    """,
    "we": "we i you they he she",
    "the": "the this these those",
    "a": "a an some another one_of",
    "whose": "our my your his her its their",
    "of": "of",
    "is": """
        is are am has_been have_been is_called are_called is_named is_known_as goes_by equals
        is_set_to are_set_to set_to is_set_at set_at stands_at remains takes_place take_place
    """,
    "colon": ": = -> → — -- -",
    "helper": "do does must should shall will have_to has_to need_to needs_to",
    "can": "can can_be may could is_able_to are_able_to able_to",
    "not": "not no never neither nobody none",
    "at": """
        in on at inside outside near beside behind under underneath beneath below above next_to
        opposite between on_top_of in_front_of within atop against along across_from close_to by_the
        out_in up_in down_in over_by left_of right_of to_the_left_of to_the_right_of
    """,
    "link": "to up_to into onto from by with via through over out_of across",
    "for": "for as until till since",
    "if": """
        if when whenever while during after before unless once without except indoors outdoors
        at_night by_day overnight in_summer in_winter in_spring in_autumn in_the_morning
        in_the_evening in_the_afternoon in_case
    """,
    "and": "and or &",
    "stop": ", ; . ... but",
    "because": "because due_to owing_to so so_that",
    "still": "still yet",
    "already": "already",
    "also": "also too as_well additionally in_addition sometimes maybe perhaps possibly might",
    "asks": "?",
    "event": """
        was were did had yesterday ago last_night this_morning last_time success failure reward went
        came saw took gave ran fell broke ate drove flew threw wrote succeeded failed
    """,
    "now": """
        now nowadays these_days from_now_on from_today as_of_today as_of_now going_forward again
        henceforth anymore any_more any_longer instead as_of_this_week as_of_this_month
        from_this_month effective_immediately starting_today from_next_week from_this_week
        starting_next_week update_: correction_: is_back are_back the_new our_new instead_of
    """,
    "no longer": "no_longer no_more",
    "moved": "moved relocated transferred rehomed rehoused shifted repositioned migrated",
    "changed": """
        changed switched swapped replaced updated upgraded downgraded converted renamed rebranded
        became become turned_into raised lowered increased decreased reduced extended shortened
        bumped doubled halved rescheduled postponed pushed_back brought_forward reassigned promoted
        revised reset rerouted redirected superseded went_up gone_up went_down gone_down been_cut
        repainted traded handed handed_over rolled_back reverted took_up taken_up has_started
        have_started changes_to dropped_to cut_to risen_to rose_to grown_to joined progressed
        graduated adopted gone_back_to went_back_to advanced_to been_advanced switching_to
    """,
    "took over": "took_over taken_over takes_over taking_over",
    "ended": """
        quit gave_up given_up ditched retired discontinued abandoned scrapped abolished outgrown
        outgrew decommissioned deprecated phased_out been_lifted been_dropped been_removed weaned
        broke_up resigned stepped_down got_rid_of has_left withdrawn revoked waived dumped
        has_stopped have_stopped left_the sold_the sold_her sold_his sold_our cancelled_the
        cancelled_her cancelled_his cancelled_our dropped_out
    """,
    "formerly": "used_to formerly previously",
    "leading": "in_charge_of responsible_for on_call in_charge looks_after takes_care_of",
    "word": "is_used_to are_used_to sign_in check_in log_in",
    "time": """
        monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays
        thursdays fridays saturdays sundays january february march april june july august september
        october november december noon midnight weekdays weekends tomorrow tonight hourly daily
        nightly weekly fortnightly monthly quarterly yearly annually once_a twice
    """,
    "unit": "$ £ € ¥",
}

# Before a verb of change, these make it a possibility, a plan or a wish.
UNREAL = words("""
    can_be may could would will shall should must have_to has_to need_to needs_to if unless whether
    probably likely
""")
# Before its subject, one of these opens a question.
ASKING = words("is are was were has have did does do can could may will would shall should")

# In any form. These say nothing that the rest of a sentence does not.
LIGHT_VERBS = words("""
    have has having get receive consist contain hold take cost weigh measure last need require set
    come give happen hit earn fit offer provide pay carry total allow keep make start begin due
""")
# With a place after them, these say where something is.
PLACING_VERBS = words("""
    keep store park sit live stay locate situate hang stand lie reside base house place put stow
    mount find belong hold leave rest stash shelve station moor dock
""")
KEEPING_VERBS = words("keep store park stow stash shelve moor find")
# One thing does each of these in one place, or to one other thing, at a time.
SINGLE_VERBS = words("""
    work meet sleep charge wait run go study report bank point default connect listen start begin
    end finish open close depart arrive expire boot log write save route forward commute attend
    drive rent deploy host sync back happen train practise practice rehearse graze face prefer
    resolve redirect terminate land launch answer come marry date recharge sign_in gather assemble
    operate swim shop worship lodge nest roost publish upload stream print originate
""")
USING_VERBS = words("use rely wear")
# One person at a time does these for a thing.
LEADING_VERBS = words("""
    run lead manage own head chair supervise handle maintain oversee coach teach direct host deliver
    organise organize captain supply administer approve hold provide cover
""")
WITH_ONE = words("build bank insure stay live register contract replace heat")
TRADING_VERBS = words("buy order sell source rent lease hire")
# Many of these hold at once: who likes tea may like coffee too.
MANY_VERBS = words("""
    like love enjoy hate dislike fear know speak play eat drink support accept recognise recognize
    detect include have want avoid visit understand read teach grow stock serve cover scare frighten
    interest allow permit ban forbid prohibit certify qualify approve license train use equip fit
    install cause affect block test see spot need require attract suit offer connect skill rate
    clear sell make build authorise authorize welcome mention list feature damage slip fail struggle
""")
# A text that opens with one of these is a step of an episode, which no other step outdates.
STEP_VERBS = words("""
    go walk move turn step take pick put place bring carry grab open close look face head push pull
    lift lower rotate drive back slice cut rinse wash clean throw drop return make continue proceed
    veer find get remove leave wait approach reach
""")
# The noun after one of these has its number as a value, and not as a name: "door code 1234".
AMOUNTS = words("""
    code pin password extension version firmware price cost fee budget count size capacity level
    interval duration lifetime quota target goal setpoint priority salary rent dose dosage age
    replica ph baud battery humidity volume deadline total
    balance quantity stock maximum minimum max min
""")
POSTS = words("""
    owner manager boss lead leader head chief captain supervisor chair director foreman president
    treasurer secretary coordinator
""")
# A thing has one of each of these.
ATTRIBUTES = (
    AMOUNTS
    | POSTS
    | words("""
    name nickname title status state mode colour color address location position place spot teacher
    doctor editor checkpoint crop variety medication contact provider supplier vendor carrier
    default favourite favorite time day date schedule number phone email language format theme font
    model brand type method policy rule requirement setting branch host server region zone timezone
    job role employer plan tier venue point destination planner algorithm controller solver backend
    driver id
""")
)
# A thing has any number of these.
SEVERAL = words("""
    note tip hint lesson issue problem bug error warning todo task step idea hobby friend colleague
    allergy symptom feature option example member skill observation reminder risk hazard cause fix
    alert event log rule question answer fact memory item finding result neighbour neighbor
""")
# The number after one of these counts occasions.
OCCASIONS = words("""
    trial attempt episode run step try round test iteration epoch lap batch cycle session sample
    lesson note fact memory entry item experiment rollout frame day week shift reading take #
""")
LABELLED = sameness.LABELLED - words("version")
# These hold beside any state, and beside each other.
QUALITIES = sameness.PROPERTIES | words("""
    big little long new old good bad nice great fine cheap quiet loud fast slow strong weak young
    kind smart square steel metal plastic wooden glass rubber waterproof wireless deep easy handy
    allergic afraid fond aware keen similar tasty friendly happy sad funny pretty ugly noisy tiny
    huge safe rare common simple sweet oak pine wood leather velvet cotton wool silk nylon brass
    copper iron aluminium aluminum stone concrete brick paper cardboard foam marble vegan vegetarian
    electric diesel antique vintage modern custom second-hand handmade left-handed right-handed
    blind deaf shy polite lazy clever sturdy bulky compact spacious cosy comfy costly sour bitter
    spicy salty greasy curved oval rusty public uneven french dutch greek swiss thai czech german
    irish welsh
""")
ADJECTIVE_ENDS = ("able", "ible", "ous", "ful", "less", "ive", "ic", "al", "ish", "ly", "proof")
NATIONAL_ENDS = ("ian", "ican", "ese", "ish", "olic")
# Before these, "in", "im" and "dis" deny, as "un" does before any adjective.
DENIED = words("""
    active accurate valid complete correct compatible operable accessible visible secure eligible
    febrile sufficient consistent possible mobile armed connected engaged allowed like likes honest
""")
PARTICIPLES = words("""
    kept held run led made built written driven fed sent paid done hung set put found sold bought
    taught grown taken given known worn shown drawn got hit lost won met said told spent brought
    caught used
""")
PLACES = words("upstairs downstairs outside inside abroad overseas offsite onsite")
# With one of these first, a text is an order and has no subject.
ORDERS = words("book put send give leave wear avoid ask call add try run stop let tell bring go")
RATES = words("hourly daily nightly weekly fortnightly monthly quarterly yearly annually")
BEFORE_ONE = words("is take takes last lasts about roughly after for within")
BOUNDS = words("over under above below")
# Before one of these, 's is "is".
AFTER_IS = sameness.AFTER_IS | words("now been got parked kept stored under behind by inside")
# What was done once stays so.
VERDICTS = words("approved rejected cancelled canceled delivered paid fixed repaired resolved")
DIRECTIONS = words("forward backward left right")
# These may follow a state: "employed full time".
DEGREES = words("shut solid")
# With one of these, "in" and "on" give a state, or nothing that is one at a time.
CONDITIONS = words("mode condition state shape operation")
IN_STATES = words("flood credit bloom season remission recovery labour labor quarantine fault")
NO_PLACES = words("""
    warranty plan contract committee panel team list mood charge danger love debt favour favor
    guarantee subscription insurance budget topic english french german spanish chinese
""")
NAMING = words("= is_called are_called is_named is_known_as goes_by equals is_set_to set_to")
# Without "is" too, these tell of the present: "speed capped at 6".
SETTINGS = words("set run capped limited fixed priced rated scheduled configured assigned owned")
BEFORE_PARTICIPLE = words("get gets has have")
# Where the object of "changed" ends.
AFTER_CHANGED = words("to into from for with by onto up_to")
IDLE_BESIDE_AMOUNT = words(
    "keep kept rate time times count number value wears weight leaves goes go"
)
# These tell that a thing has another owner, name or target, whatever the earlier verb was.
HANDING = words("reassigned rerouted redirected renamed rebranded handed handed_over")
# An announcement may add these to its subject.
GENERAL = (
    "time hours day date location place rule requirement role policy schedule supplier provider"
)
SAME = {
    "daily": ("day",),
    "weekly": ("week",),
    "monthly": ("month",),
    "permitted": (),
    "permit": (),
    "permits": (),
    "led": ("lead",),
}
HEADINGS = words("note reminder fyi observation fact important status news notice lesson tip")
DENIALS = {
    "unable_to": "can",
    "is_unable_to": "can",
    "are_unable_to": "can",
    "prohibited": "allowed",
    "forbidden": "allowed",
    "banned": "allowed",
    "exclude": "include",
    "excludes": "includes",
    "lacks": "has",
}
TITLES = words("mr mrs ms dr prof st no approx")
# Beside those of `sameness.units`.
UNITS = """
week: week | weeks | 周 | 星期 | 个星期
month: month | months | 个月
year: year | years | 年
am: am | a.m
pm: pm | p.m | o'clock
$: dollar | dollars | euro | euros | cent | cents | 元 | 块 | 块钱
°C: c
GB: gb
MB: mb
TB: tb
"""
