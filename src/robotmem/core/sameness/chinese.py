"""Word lists for Chinese, which is read character by character.

A phrase that is rewritten to itself shields it from the shorter phrases inside it.
"""

from robotmem.core.sameness.phrases import words

_MANNERS = (
    "缓慢 轻轻 快速 小心 平稳 稳定 准确 精确 垂直 均匀 牢牢 紧紧 稳稳 用力 逐渐 仔细 频繁 顺利"
)
_QUALITIES = "潮湿 干净 坚固 沉重 合适 安全 危险 复杂 简单 普通 有效 脆弱 陡峭 锋利"
_RESULTS = "失败 成功 滑落 打滑 出现 过热 超时 损坏 丢失 卡住 掉落 防止"
_PLACES = "厨房 走廊 房间 仓库 抽屉 箱子 盒子 柜子 水槽 冰箱 车间 电梯 环境 托盘 篮子"
_SHIELDED = """
    其实现 其实际 其实时 进行中 正在进行 若干 主要是 只要是 不要紧 可能 许可 认可 可靠 可见
    感应 响应 反应 对应 适应 供应 应用 应力 将近 即将
    将来 将会 将要 需求 不需要 按需 非常规 只需
"""

REWRITES = "".join(
    [
        *(f"{word}: {word}\n" for word in _SHIELDED.split()),
        # 之前门 is "earlier, the door", and 前门 the front door.
        *(
            f"之{side}{part}: 之{side}{part} | 之{side},{part}\n"
            for side in "前后"
            for part in "门轮臂腿盖排端灯桥"
        ),
        *(f"{word}: {word}地 | {word}的\n" for word in _MANNERS.split()),
        *(f"{word}: {word}的\n" for word in _QUALITIES.split()),
        *(f"{word}: {word}了\n" for word in _RESULTS.split()),
        *(
            f"{place}里: {place}中 | {place}内 | {place}里面\n"
            f"{place}中间: {place}中间\n{place}中心: {place}中心 | {place}中央\n"
            for place in _PLACES.split()
        ),
        """\
: 其实 | 进行
,: 的话, | ,请
把: 将
时: 的时候 | 时候
如果: 假如 | 若 | 要是 | 倘若 | 若是
因为: 由于 | 是因为 | 是由于 | 这是因为 | 这是由于 | 原因是 | 原因在于
不是 因为: 不是因为 | 不是由于 | 并非因为 | 并不是因为
所以: 因此 | 因而
但: 但是
而且: 并且
和: 与 | 以及
或: 或者 | 或是
再: 然后 | 然后再 | 接着 | 随后
先: 首先
前: 之前
后: 之后
能: 可以 | 能够 | 可
不能: 不能够 | 无法 | 没法 | 没办法
不可: 不可以 | 不可
要: 需要 | 需
不需要: 无需 | 无须 | 不需 | 不必
应该: 应当 | 应
必须: 务必 | 一定要
不一定要: 不一定要
不要: 请勿 | 切勿 | 勿
没: 没有
已: 已经
很: 非常 | 十分
较: 比较
更: 更加 | 更为
太高: 过高
太低: 过低
太大: 过大
太小: 过小
太快: 过快
太慢: 过慢
易: 容易
经常: 常常 | 时常
通常: 一般 | 一般来说 | 通常来说
总是: 始终
立即: 立刻 | 马上
用: 使用 | 采用 | 利用
抓: 抓取 | 抓握
放: 放置
放在: 放到 | 放置在 | 放置到
放进: 放入
移到: 移动到 | 移至 | 移动至
接近: 靠近
转动: 旋转
关闭: 关掉
打开: 开启
停止: 停下 | 停下来
提高: 提升
增加: 增大 | 加大
减少: 减小
防止: 避免 | 避免了
抓住: 握住
大约: 大概
附近: 附近的
易碎: 易碎的
效果: 的效果
成功率: 的成功率
过程: 的过程
方式: 的方式
方法: 的方法 | 办法
导致: 造成 | 引起 | 会导致 | 会造成 | 会引起 | 导致了 | 造成了 | 引起了
检查: 查看
选择: 选用 | 挑选
重启: 重新启动
校准: 标定
放慢: 减慢
拿起: 拿起来
抓起: 抓起来
抬起: 抬起来
合适: 适宜
出现: 发生 | 发生了
效果好: 效果良好
充电桩: 充电座
保持: 维持
等待: 等候
足够: 足以
最好: 最佳 | 最优
更稳: 更稳定 | 更加稳定
最稳: 最稳定
缓慢: 慢慢 | 慢慢地 | 缓缓 | 缓缓地 | 慢慢的
快速: 迅速 | 迅速地
机械臂: 机器臂 | 机械手臂
摄像头: 相机 | 摄像机 | 照相机
电机: 马达 | 电动机
地面: 地板
纸箱: 纸箱子
玻璃杯: 玻璃杯子
桌上: 桌子上 | 桌子上面
把手: 手柄
左侧: 左边 | 左面
右侧: 右边 | 右面
上面: 上边
下面: 下边
里面: 里边
旁: 旁边
向左: 往左 | 朝左
向右: 往右 | 朝右
向上: 往上
向下: 往下
向前: 往前
向后: 往后
""",
    ]
)

BEFORE_NUMBER = """
~: 约 | 大约 | 大概 | 约为 | 大约为 | 大约是 | 大概是
>: 大于 | 超过 | 高于
<: 小于 | 低于 | 少于
>=: 至少 | 不少于 | 不低于 | 不小于 | 大于等于
<=: 最多 | 至多 | 不超过 | 不高于 | 不大于 | 小于等于
"""

OPENERS = [
    *(
        f"{opener}{joint}"
        for opener in words("注意 记住 提示 备注 经验 提醒 另外 总之 切记 记得 实践证明 经验表明")
        for joint in ",:"
    ),
    *words("需要注意的是 值得注意的是 要注意的是 我发现 我们发现 实际上 事实上 顺便说一下 记得 请"),
]

# 请 opens a request, but 请求 is one.
NOT_OPENERS = words("请求 请假 请示 请教 请人 请操作员 请工人 请用户")

# 的 is dropped only after the end of a noun or an adjective. After a verb it makes a relative
# clause: 打开的门 is the open door, and 打开门 opens it.
ADJECTIVES = frozenset(
    "色红蓝绿黄黑白灰紫大小长短高低轻重软硬厚薄宽窄圆扁湿干冷热新旧空滑脆明暗亮糙形状型式性质"
)
# These make a verb of the adjective after them: 擦干的杯子 is the dried cup, and 擦干杯子 dries it.
BEFORE_RESULT = frozenset(
    "擦加抬提升降放缩清排倒压弄打烘吹晾调拉增减更刷变涂染点照称烧泡浸淋预延扩抽腾标说证冷制定"
)
NOUN_ENDS = frozenset(
    "侧边面方部端角旁里内外中间前后左右顶底层"
    "子器臂爪机人杯碗盘瓶罐箱盒袋壶柜桌椅架门窗墙板屉房廊库室厅槽池轮头节腕指手柄盖达池绵具件品体"
    "物果蛋书刀勺锅筒罩球块片带链轴管孔缝梯道路车仓厂间璃瓷属料胶木纸钢铁铝布水线口台站区"
)
# 桌上的 is a place, and 关上的 a verb.
PLACE_SUFFIXES = frozenset("上下")
ALSO_VERBS = frozenset("盖端架顶站")
PLACE_ENDS = frozenset("上下里中内时前后旁处近")

# 别 is "do not" after one of these, and part of a word (识别) elsewhere.
BEFORE_DO_NOT = frozenset(".,万时就也先可里前后")
FINAL_PARTICLES = frozenset("吧啊呀哦啦")

VERBS = frozenset("把被让用抓拿放推拉开关移走停装取送挂贴落掉留站靠倒夹压按插提举搬是有要能会不没")
NEGATIONS = frozenset("不没无非未否")
SUBORDINATORS = frozenset("如时除")
# In a cause, one of these starts something that is no longer the cause.
BEYOND_CAUSE = (
    "但",
    "所以",
    "如果",
    "除非",
    "除了",
    "否则",
    "不过",
    "再",
    "必须",
    "应该",
    "要",
    "时",
)
NOT_BEYOND_CAUSE = ("时间", "超时", "主要", "重要")
QUALIFIERS = ("不是", "可能", "也许", "或许", "主要", "只", "仅", "不", "部分", "大概", "是否")
