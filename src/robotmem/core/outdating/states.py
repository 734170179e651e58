"""States that exclude each other. Each paragraph is a family, and `/` parts its sides."""

from collections import defaultdict

_FAMILIES = """
open opened ajar reopened 开 打开 开启 敞开 开放 营业 开门 开通
/ closed drawn shut sealed 关 关闭 关上 关掉 封闭 关门 歇业 停业 闭馆 打烊 合上 闭合

open 开 打开 解锁 / locked 锁 上锁 锁上 锁定 锁住 反锁

open clear passable flowing 畅通 通畅 通行 通 疏通 开放
/ blocked obstructed jammed clogged congested flooded 堵 堵塞 堵住 拥堵 封闭 封路 受阻 堵车

on enabled active activated running live lit powered armed switched_on turned_on powered_on 开 打开
开启 启用 启动 运行 运转 开机 亮 通电 激活 生效 工作
/ off disabled deactivated stopped paused halted suspended idle switched_off turned_off powered_off
shut_down muted dormant 关 关闭 停用 禁用 停止 停机 关机 暂停 停 灭 熄灭 断电 停运 停工 停产 待机

up online connected established reachable running live 在线 上线 连接 连通 联网 连上
/ down offline dropped 离线 掉线 下线 断开 断线 宕机 失联 中断 断网

working works fine ok okay good healthy normal operational functional functioning fixed repaired
running up stable intact nominal recovered restored resolved healed well in_service in_order usable
serviceable passing green calibrated 恢复 正常 好 完好 良好 修好 修复 健康 稳定 可用 愈合 痊愈 康复
好用 运行 工作 解决 退烧 平稳
/ broken faulty down dead damaged degraded failing defective malfunctioning stuck jammed leaking
cracked flat worn overheating overheated out_of_action out_of_order out_of_service under_repair
under_maintenance crashed corrupted sick ill swollen injured infected lame critical flaky bad torn
blocked clogged offline 坏 损坏 故障 异常 延迟 失灵 卡住 卡死 过热 漏水 漏油 破损 维修 检修 维护
瘫痪 报错 报警 生病 发炎 感染 发烧 受伤 失效 宕机 崩溃 堵塞 报废

full overflowing at_capacity filled stocked loaded charged in_stock available plentiful topped_up
restocked 满 装满 充满 满电 有货 充足 满载 到货 现货
/ empty drained depleted flat dead out_of_stock sold_out exhausted backordered 空 没电 缺货 售罄
耗尽 用完 卖完 空载 断货
/ low running_low 不足 紧张 偏低
/ half_full half_empty

free available vacant idle empty 空闲 空 闲置 空置 可用 有空
/ busy occupied in_use taken booked reserved engaged full on_loan checked_out rented 忙 忙碌 繁忙
被占用 使用中 占线 有人 借出 预订 满 住满 出租 租出

idle 空闲 待机 / charging 充电 / moving driving 移动 行驶 / docked parked stationary 静止 停靠

clean washed tidy sterile spotless 干净 清洁 整洁 洗净
/ dirty soiled messy dusty contaminated 脏 乱 污染

dry dried 干 干燥 干透 晾干 晒干
/ wet damp moist soaked flooded muddy waterlogged 湿 潮湿 潮 湿润 积水

hot 热 烫
/ warm 温 暖和
/ cold cool chilled 冷 凉
/ frozen 冻 冷冻 结冰 冻住
/ thawed melted defrosted 解冻 融化 化冻

high 高 偏高 / medium moderate normal 正常 适中 / low 低 偏低

up raised extended deployed 卷起 升起 抬起 伸出 展开
/ down lowered retracted folded stowed 降下 放下 收起 缩回

engaged applied attached mounted locked latched tight tightened plugged_in 紧 拧紧 夹紧 锁紧 抱死
pressed 按下
/ released reset 复位 detached loose slack 松 松开 松动 释放 脱落

awake alert conscious up 醒 清醒 苏醒 / asleep sleeping sedated napping 睡 睡觉 睡着 昏迷 休眠

pending outstanding due overdue open waiting queued draft in_review under_review on_hold submitted
待处理 待审 待审核 待审批 待付款 待发货 排队 审核 审批 办理 拖欠 逾期 扣 扣留 待定
/ in_progress ongoing underway processing running in_transit shipped dispatched 处理 施工 运输 在途
发货 发出 装修
/ paid settled done complete completed finished approved accepted granted confirmed merged signed
resolved closed delivered published issued cleared ready 完成 完工 竣工 结清 付清 付款 支付 批准
通过 签发 签收 送达 放行 办结 办好 结束 发布 到账 就绪
/ rejected denied declined refused cancelled canceled 驳回 拒绝 退回

valid current active 有效 / expired lapsed void 过期 失效 到期 无效

public 公开 / private confidential secret 私有 保密 私密

read_only readonly 只读 / writable writeable read_write 可写 读写

allowed permitted legal 允许 / off_limits 禁用

required mandatory compulsory 必填 必修 / optional voluntary 选填 可选 选修

manual 手动 / automatic auto autonomous 自动

present here home in on_duty on_site at_work 在岗 在家 上班 在位
/ absent missing lost gone out on_leave on_holiday on_vacation off_duty 休假 请假 出差 丢失 缺席
下班

single 单身 / engaged 订婚 / married 结婚 已婚 / divorced separated 离婚

ripe ready cooked 熟 成熟 熟透 黄 / raw green hard 生 青 / rotten spoiled mouldy stale 烂 变质 发霉

fresh 新鲜 / stale spoiled expired wilted 变质 过期 枯萎

alive thriving 活 / dead wilting 死

safe 安全 / dangerous hazardous 危险

positive 阳性 / negative 阴性

quiet silent calm 安静 静音 / noisy loud rough 吵 嘈杂

bright 亮 明亮 / dark dim 暗 昏暗

fast 快 / slow 慢

sharp 锋利 / blunt dull 钝

visible shown 可见 / hidden 隐藏

free 免费 / paid 收费

employed hired 在职 / unemployed jobless retired 失业 待业

sober 清醒 / drunk 醉

stable improving 稳定 好转 / critical deteriorating 危重 恶化

hungry fasting 饿 空腹 禁食 / fed 饱

admitted 住院 入院 / discharged 出院

soft 软 / hard firm cured solid 硬 凝固 固化

inflated 充气 / flat deflated 瘪 漏气

synced in_sync up_to_date current 同步 最新 / stale outdated lagging behind out_of_date 滞后 过时

on_time on_schedule on_track 准点 正点 准时 / late delayed behind behind_schedule 晚点 延误

grounded landed 停飞 降落 / airborne flying 起飞 飞行

frozen suspended blocked locked 冻结 封禁 停用 挂失 / active normal reinstated 正常 解冻 解封

encrypted 加密 / plaintext 明文

sunny clear 晴 / rainy raining 下雨 / cloudy overcast 阴

upright 直立 / tipped overturned toppled 翻倒 倾倒

strong 强 / weak 弱

crowded 拥挤 / quiet empty 冷清

listed on_the_market for_sale on_sale 在售 上架 / sold 售出 卖掉

red 红 红色 红灯
/ green 绿 绿色 绿灯
/ blue 蓝 蓝色
/ yellow amber 黄 黄色 黄灯
/ orange 橙色
/ white 白色
/ black 黑色
/ grey gray 灰色
/ purple 紫色
/ pink 粉色
/ brown 棕色
"""


def _sides() -> dict[str, frozenset[tuple[int, int]]]:
    found = defaultdict(set)
    for family, paragraph in enumerate(_FAMILIES.split("\n\n")):
        for side, states in enumerate(paragraph.split("/")):
            for state in states.split():
                found[state].add((family, side))
    return {state: frozenset(sides) for state, sides in found.items()}


# Each state's families, with its side in each.
STATES = _sides()


def alike(a: str, b: str) -> bool:
    return a == b or not STATES.get(a, frozenset()).isdisjoint(STATES.get(b, ()))


def opposed(a: str, b: str) -> bool:
    families = {family for family, _ in STATES.get(a, ())}
    return not alike(a, b) and any(family in families for family, _ in STATES.get(b, ()))
