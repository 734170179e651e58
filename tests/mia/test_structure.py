import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotmem.mia import FEATURES
from robotmem.mia.structure import features_of, is_chinese, spelling_of, template_of


def features(question):
    bits = features_of(template_of(question).text)
    return {name for bit, name in enumerate(FEATURES) if bits >> bit & 1}


@pytest.mark.parametrize(
    ("feature", "questions"),
    [
        ("TIME_REF", "姚明出生那年发生了什么|当年谁在位|唐朝的时候谁在位|奥运会在哪里举办"),
        ("TIME_REF", "When did Rome fall?|Who ruled in the year Rome fell?"),
        ("DUAL_ENTITY_COMPARE", "猫和狗有什么区别|北京比上海大在哪里|他们谁更高"),
        ("DUAL_ENTITY_COMPARE", "Which is older, Rome or Athens?|Who is taller than Yao Ming?"),
        ("ATTRIBUTE_CONFIRM", "鲸是不是鱼|鲸是否会飞|他们都是哪里人|Is Oslo in Norway?"),
        ("NUMERIC_QUERY", "咖啡多少钱|中国有几个省|故宫有多大|How many moons has Mars?"),
        ("RELATIONSHIP_QUERY", "他们是什么关系|这有什么关联|两者有何联系|How is Zeus related?"),
        ("RANKING_QUERY", "谁是第一名|世界第二高峰在哪|谁是冠军|Who came second in Monaco?"),
    ],
)
def test_each_feature_is_seen_in_chinese_and_english(feature, questions):
    for question in questions.split("|"):
        assert feature in features(question), question


@pytest.mark.parametrize(
    "question",
    ["几内亚的首都是哪里？", "Who directed The First Wives Club?", "《第一炉香》的作者是谁"],
)
def test_a_cue_inside_a_name_or_across_words_is_no_feature(question):
    assert features(question) == set()


@pytest.mark.parametrize(
    ("question", "template"),
    [
        ("Who directed The Lord of the Rings?", "who directed X"),
        ("what's the population of new york", "what is the population of X"),
        ("WHO FOUNDED MICROSOFT?", "who founded X"),
        ("What is the Capital of Peru?", "what is the capital of X"),
        ("Who is the mayor of Paris, Texas?", "who is the mayor of X"),
        ("How big is Mercury (planet)?", "how big is X"),
        ("What is the capital of 中国?", "what is the capital of X"),
        ("What is the Tesla stock price?", "what is X stock price"),
        ("How do I open the door?", "open X"),
        ("2010年世博会举办那年，刘翔多少岁？", "X 举办 那年 X 多少 岁"),
        ("请问谁是《活着》的作者", "X 的 作者 是 谁"),
        ("iPhone 15比小米14贵吗", "X 比 X 贵 吗"),
        ("紐西蘭的首都是哪裡？", "X 的 首都 是 哪里"),
        ("价格是多少", "价格 是 多少"),
    ],
)
def test_entities_are_masked_and_what_is_asked_is_not(question, template):
    assert template_of(question).text == template


@pytest.mark.parametrize(
    ("question", "route"),
    [
        ("Which films were directed by Kubrick?", "direct"),
        ("Who is the wife of the author of Dune?", "chain"),
        ("Which actor starred in Alien and Avatar?", "join"),
        ("三体的作者是谁", "direct"),
        ("三体的作者的妻子是谁", "chain"),
        ("鲁迅和周作人是什么关系", "join"),
    ],
)
def test_route_tells_one_look_up_from_two(question, route):
    assert template_of(question).route == route


def test_language_follows_the_sentence_and_not_its_names():
    assert is_chinese("The Old Man and the Sea的作者是谁？")
    assert is_chinese("Who Moved My Cheese的作者是谁？")
    assert not is_chinese("Who wrote 我的前半生?")
    assert not is_chinese("東京の人口は何人ですか")


def test_spelling_ignores_case_width_spacing_and_the_final_mark():
    assert spelling_of(" Who  wrote ＨＡＭＬＥＴ ?") == spelling_of("who wrote hamlet")
    assert spelling_of("is a part") != spelling_of("is apart")


PIECES = "what is the of Oslo and than , ( ) 's \" how many 2008"
PIECES += " 的 是 谁 比 和 吗 是不是 哪 姚明 《 请问"


@pytest.mark.slow
@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from([*PIECES.split(), " "]) | st.text(max_size=3), max_size=9))
def test_any_text_has_a_template(pieces):
    for joint in ("", " "):
        template = template_of(joint.join(pieces))
        assert template.entities <= template.text.split().count("X")
