"""Which requests share a plan, and which compete for one place."""

import pytest

from robotmem.mia import TrajectoryMemory
from tests.mia.samples import questions, trajectory, write


def pairs(text):
    return [tuple(line.strip().split(" | ")) for line in text.strip().splitlines()]


RIVALS = pairs("""
    put a clean mug in the coffee machine | put a clean plate in the cabinet
    Put a chilled lemon in the bowl | Place a cold can on the tray.
    Switch the printer off | turn off the radio
    Pick up the hammer | Grab the yellow screwdriver
    Water the plants in the hall | Water the flowers in the garden
    Move the arm 5 cm forward | Move the gripper 12 cm forward
    Go to room 12 | Navigate to dock 3
    Stack the red cube on the green cube | stack the small box on the crate
    Send an email to Alice | Send an email to Bob
    Who was president of France before Chirac? | Who was president of Peru before Garcia?
    把脏衣服放进洗衣机 | 把脏碗放到水槽里
    拿起锤子 | 把螺丝刀抓起来
    向前移动5厘米 | 往前移动20厘米
    向左转90度 | 向左转45度
    向前走3米 | 向前走5米
    去厨房 | 前往充电桩
    擦桌子 | 擦一下玻璃
    把三个零件装到箱子里 | 把3个电池装到盒子里
    Pour the milk into the jug | pour some juice into a glass
    Wipe the counter | Clean the whiteboard
    Hand me the wrench | Pass me the pliers
    Cut the carrot | Slice a cucumber
    Deliver the parcel to the lobby | deliver a coffee to the office
    Press the red button | Press the start button
    Hang the coat on the hook | hang a towel on the rail
    Set an alarm for 7 am | Set an alarm for 9 am
    Find the red cup and bring it to me | Find my glasses and bring them to me
    把水倒进杯子 | 把牛奶倒入碗里
    把衣服挂到衣架上 | 将毛巾挂在钩子上
    把垃圾扔掉 | 丢掉纸盒
    把红色积木叠在蓝色积木上 | 把小盒子叠到大箱子上
    把土豆切片 | 把黄瓜切片
    按下红色按钮 | 按一下开关
    把包裹送到前台 | 把文件送到会议室
    把洗好的碗放进橱柜 | 先清洗叉子，然后放到托盘上
""")
REFERENCES = pairs("""
    Put a cooked egg on the plate | Warm up the soup, then set it on the tray
    Put the pen in the drawer | Pick up the stapler from the floor and put it on the desk
    Examine the vase under the lamp | look at the watch by the window
    Which river flows through Oslo? | Which river runs through Lyon?
""")
PARAPHRASES = pairs("""
    Reset my password | I forgot my password and need a new one
    Cancel my subscription | Please cancel my membership
    Delete my account | I'd like my account removed
    Book a flight to Paris | I need a plane ticket to Paris
    Who wrote Dune? | Who is the author of Dune?
    取消我的订单 | 我想把订单取消掉
    修改我的密码 | 更改密码
""")
APART = pairs("""
    Cancel my subscription | Cancel my order
    Cancel the subscription | Cancel the order
    Delete the messages on my phone | Delete the account on my phone
    Book a flight to Paris | Book a hotel in Paris
    Set an alarm | Set a timer
    What is my credit score? | What is my credit limit?
    Cancel my order | Is my order cancelled?
    Cancel my order | Why was my order cancelled?
    How do I turn off the light? | Turn on the light
    删除我的消息 | 删除我的账号
    取消订单 | 取消订阅
    move the box from left to right | move the box from right to left
    turn on the lamp and turn off the fan | turn off the lamp and turn on the fan
    open the door and then close it | close the door and then open it
    打开抽屉再关上门 | 打开抽屉
    向左转90度 | 向右转90度
    put a clean mug in the coffee machine | put a hot mug in the coffee machine
    Put a clean mug on the rack | Put a dirty mug on the rack
    Put a mug on the rack | Put two mugs on the rack
    Put two mugs on the rack | Put three mugs on the rack
    Put a mug on the rack | Put all the mugs on the rack
    Put the mug in the left drawer | Put the mug in the right drawer
    Put the mug on the top shelf | Put the mug on the bottom shelf
    Put the mug above the sink | Put the mug below the sink
    Put the mug on the rack | Put the mug with a spoon in it on the rack
    Put the mug in the box | Take the mug out of the box
    Move the arm up | Move the arm down
    Turn left | Turn right
    Turn the volume up | Turn the volume down
    Zip the bag | Unzip the bag
    Open the valve | Do not open the valve
    Close the open door | Open the closed door
    Log in to the server | Log out of the server
    Plug the charger in | Unplug the charger
    Drive to the dock slowly | Drive to the dock quickly
    Who was president of France before Jacques Chirac? | Who was president of Mexico after Fox?
    Which users were added to Slack? | Which users were removed from Slack?
    Who is the oldest player of Ajax? | Who is the youngest player of Ajax?
    Who came first, Plato or Homer? | Who came last, Plato or Homer?
    把脏衣服放进篮子 | 把干净衣服放进篮子
    把冷的水倒进杯子 | 把热的水倒进杯子
    向左转 | 向右转
    向上移动机械臂 | 向下移动机械臂
    把门锁上 | 把门解锁
    开灯 | 关灯
    打开阀门 | 不要打开阀门
    拿一个苹果 | 拿三个苹果
    举起一只手 | 举起两只手
    拿起书 | 拿起三本书
    把音量调大 | 把音量调小
    把杯子放在左边的抽屉里 | 把杯子放在右边的抽屉里
    把盒子放在桌子上 | 把盒子放在桌子下面
    黄河和长江哪个更长 | 黄河和长江哪个更短
""")
NO_RIVALS = pairs("""
    Book a table for two | Reserve a room for two
    Fold three shirts | fold 3 towels
    Restart nginx | reboot redis
    Don't touch the stove | Do not touch the blade
    订一间会议室 | 预订一间客房
    给花浇水 | 给草坪浇水
    删除这个文件 | 把日志删掉
    重启服务器 | 请重启路由器
    Charge the robot | Charge my phone
    给手机充电 | 给机器人充电
    帮我买一杯咖啡 | 购买一本书
    把毛巾叠好 | 把衬衫叠好
    Where was Einstein born? | Where was Newton buried?
    姚明和刘翔谁更高？ | 马云和雷军谁更有钱？
    List the users added to Slack | List the users removed from Zoom
    How many users were added to the group? | How many users were removed from the group?
    Who beat Brazil? | Who did Brazil beat?
    Who killed Hector? | Who was killed by Achilles?
    Who is the mayor of Oslo? | Who is the bishop of Bergen?
    Get the weather in Paris | Get the time in Tokyo
    Calculate the area of the circle | Calculate the radius of the circle
    Increase the speed | Increase the temperature
    Put the ripe pear in the bag | Put the rotten pear in the bag
    Open the lid and then close the valve | Close the lid and then open the valve
    How do I reset my password? | How do I reset my router?
    Make the bed | Make a coffee
    Take a photo | Take the elevator
    Paint the wall brighter | Paint the wall darker
    Tesla stock price | Tesla founder
    查询北京的天气 | 查询上海的人口
    计算圆的面积 | 计算圆的周长
    把桌子擦干 | 把桌子擦亮
    Open the door | 打开门
""")


@pytest.fixture(params=["default", None])
def memory(request, tmp_path):
    return TrajectoryMemory(tmp_path / "memory.jsonl", embedder=request.param)


@pytest.mark.parametrize(("first", "second"), RIVALS)
def test_the_same_request_about_other_things_finds_the_plan_and_competes(memory, first, second):
    write(memory.path, trajectory(first, searches=9))
    assert memory.search(second)["found"]
    assert memory.store(trajectory(second, searches=1))["action"] == "replaced"


@pytest.mark.parametrize(("first", "second"), REFERENCES)
def test_the_same_structure_lends_its_plan_and_keeps_it(tmp_path, first, second):
    memory = TrajectoryMemory(tmp_path / "memory.jsonl")
    write(memory.path, trajectory(first, searches=9))
    assert memory.search(second)["found"]
    assert memory.store(trajectory(second, searches=1))["action"] == "stored"


@pytest.mark.parametrize("pair", APART)
def test_other_work_and_opposites_never_match(memory, pair):
    for stored, asked in (pair, pair[::-1]):
        write(memory.path, trajectory(stored))
        assert not memory.search(asked)["found"]


@pytest.mark.parametrize("pair", APART + NO_RIVALS)
def test_requests_that_only_look_alike_both_stay_and_each_finds_its_own(memory, pair):
    memory.store(trajectory(pair[0], searches=9))
    memory.store(trajectory(pair[1], searches=1))
    assert questions(memory.path) == [*pair]
    assert [memory.search(asked)["record"]["question"] for asked in pair] == [*pair]


def test_a_new_request_prefers_its_own_family_to_a_cheaper_neighbour(memory):
    born, buried = "Where was Einstein born?", "Where was Newton buried?"
    write(memory.path, trajectory(born, searches=9), trajectory(buried, searches=1))
    assert memory.search("Where was Curie born?")["record"]["question"] == born


@pytest.mark.parametrize(("first", "second"), PARAPHRASES)
def test_a_paraphrase_finds_the_plan(tmp_path, first, second):
    memory = TrajectoryMemory(tmp_path / "memory.jsonl")
    write(memory.path, trajectory(first))
    assert memory.search(second)["found"]


@pytest.mark.parametrize(
    "pair", [("Reset my password", "How do I reset my password?"), ("重置密码", "怎么重置密码？")]
)
def test_an_order_and_how_do_i_are_one_request(memory, pair):
    for stored, asked in (pair, pair[::-1]):
        write(memory.path, trajectory(stored))
        assert memory.search(asked)["found"]


def test_a_plan_that_an_earlier_release_lost_to_another_request_is_offered_again(memory):
    write(memory.path, trajectory("Cancel my order", searches=1))
    write(memory.archive_path, trajectory("Cancel my subscription"))
    assert memory.search("cancel my subscription")["record"]["question"] == "Cancel my subscription"
