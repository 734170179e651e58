"""Chinese synonyms and frames. Characters are tokens, so a run is a few characters."""

from robotmem.core.sameness import chinese
from robotmem.core.sameness.paraphrase.frames import Amount, Run, Slot, kept
from robotmem.core.sameness.phrases import words

# Words that hold a synonym or a frame's word, and have nothing to do with it.
_SHIELDED = words("""
    单位于 定位于 座位于 没有用 不用 信用 费用 作用 备用 专用 通用 常用 可怕 恐怕 哪怕 周围 周边
    周期 四周 圆周 一周 关于 关系 关节 关键 相关 开关 有关 机关 海关 交换 转换 切换 兑换
    内存 保存 库存 倾斜 通过 超过 不过 错过 穿过 跳过 越过
""")
_WEEK = "".join(f"周{day}: 周{day} | 星期{day} | 礼拜{day}\n" for day in "一二三四五六") + "".join(
    f"{which}周: {which}星期 | {which}个星期 | {which}礼拜 | {which}个礼拜\n"
    for which in "每上下这"
)

SYNONYMS = f"""{"".join(f"{word}: {word}{chr(10)}" for word in _SHIELDED)}{_WEEK}\
周日: 周天 | 星期日 | 星期天 | 礼拜天 | 礼拜日
每天: 每日 | 天天
每月: 每个月
每次: 每一次 | 每回
今天: 今日
明天: 明日
昨天: 昨日
早上: 早晨 | 清晨
晚上: 晚间
夜里: 夜间 | 夜晚
现在: 目前 | 当前 | 眼下
有时: 有时候
通常: 往往 | 一般情况下 | 通常情况下 | 多数情况下
立即: 即刻
赶快: 赶紧
同时: 与此同时
暂时: 暂且
仍然: 依然 | 依旧 | 仍旧
可能: 也许 | 或许 | 有可能
全部: 全都
只: 仅仅 | 仅
回到: 返回到
有点: 有点儿 | 有一点 | 稍微有点
稍微: 略微 | 稍稍
这里: 这儿
那里: 那儿
哪里: 哪儿
如果: 假使
虽然: 尽管
否则: 不然 | 要不然 | 不然的话
但: 可是
为了: 为的是
在: 位于 | 坐落在 | 坐落于
放在: 存放在 | 存放于 | 摆放在 | 摆在 | 搁在 | 放置于 | 置于
放进: 放进去
旁: 边上 | 一旁
后面: 后边
前面: 前边
外面: 外边
顶层: 最上层 | 最高层 | 最上面一层 | 最顶层
底层: 最下层 | 最低层 | 最下面一层 | 最底层
中间: 中央
门口: 门口处
入口: 入口处
用来: 用于 | 是用来 | 是用于
禁止: 严禁 | 不允许 | 不许
必须: 必须要 | 必须得
没能: 未能 | 没有能
还没: 尚未 | 还未
不需要: 用不着 | 没必要 | 没有必要
喜欢: 喜爱 | 偏好 | 偏爱
讨厌: 厌恶
怕: 害怕 | 惧怕
知道: 晓得
忘记: 忘掉
告诉: 告知
询问: 问询
回答: 回复 | 答复
帮助: 帮忙 | 协助
得到: 获得 | 取得
买: 购买
收到: 接收到
开始运行: 开始运转
停止运行: 停运 | 停止运转
运行: 运转
完成: 完毕
关闭: 关上
换: 更换
修理: 维修
解决: 解决掉
删除: 删掉 | 删去
修改: 更改 | 改动
设为: 设置为 | 设置成 | 设成 | 设定为 | 设定成
改为: 改成
调到: 调整到 | 调至 | 调节到
变为: 变成
保存: 存储 | 储存
连接: 连上 | 连接上
断开: 断掉
拆掉: 拆除
扔掉: 丢弃
擦: 擦拭
洗: 清洗
打扫: 清扫
搬: 搬运
进: 进入
到达: 抵达
经过: 路过 | 途经
避开: 躲开
减速: 放慢速度 | 降低速度 | 降速
加速: 加快速度 | 提高速度 | 提速
转弯: 拐弯
左转: 向左转 | 左拐 | 向左拐
右转: 向右转 | 右拐 | 向右拐
后退: 向后退
前进: 向前走
按下: 摁下
抓紧: 握紧
撞到: 撞上
掉落: 掉下来 | 落下来
堵住: 堵塞
挡住: 遮挡 | 遮住
损坏: 坏掉
出故障: 出现故障
出错: 出现错误
充满: 充满电
没电: 电量耗尽
回零: 归零 | 回零点
识别: 辨认 | 辨识
检测: 探测
测量: 量测
尝试: 试着
重试: 再试一次 | 重新尝试
吃药: 服药
睡觉: 就寝
休息: 歇息
原因: 缘故
噪声: 噪音
光线: 光照
阳光: 太阳光 | 日光
电量: 剩余电量
电脑: 计算机
手机: 移动电话
邮件: 电子邮件 | 电邮
网络: 网路
屏幕: 显示屏
电缆: 线缆
插座: 电源插座
夹爪: 夹持器 | 手爪
传送带: 输送带 | 传输带
轮子: 车轮
物品: 物件
包裹: 快件
垃圾桶: 垃圾箱
卫生间: 洗手间 | 厕所
走廊: 过道
仓库: 库房
坡道: 斜坡
台阶: 阶梯
冰箱: 电冰箱
电视: 电视机
空调: 空调机
操作员: 操作人员
工作人员: 员工
孩子: 小孩 | 小孩子 | 儿童
老人: 老年人
医生: 大夫
简短: 简洁 | 简练
容易: 很容易
不准确: 不精确
不稳: 不稳定
太热: 过热
太重: 过重
太长: 过长
太短: 过短
太多: 过多
太少: 过少
太紧: 过紧
太松: 过松
太近: 过近
太远: 过远
太暗: 过暗
太亮: 过亮
湿: 潮湿
干净: 洁净
结实: 牢固 | 坚固
够不到: 够不着
找不到: 找不着
看不到: 看不见
听不到: 听不见
撞到: 碰撞到
装在: 安装在
送到: 送达 | 送至
有问题: 存在问题
成功: 成功地
很: 特别 | 相当 | 极其
特别是: 特别是 | 尤其是
相当于: 相当于
叫: 名叫 | 叫做 | 叫作 | 名字叫 | 的名字叫 | 名字是 | 的名字是
做的: 制成的 | 做成的 | 制作的
喜欢吃: 爱吃
喜欢喝: 爱喝
喜欢看: 爱看
会让: 会使 | 会使得
能让: 能使
没问题: 没什么问题
包含: 含有
再次: 再一次
一起: 一同
总共: 一共 | 共计
每个: 每一个
这个: 这一个
那个: 那一个
不太: 不怎么 | 不是很
太早: 过早
太晚: 过晚
太久: 过久
太强: 过强
太弱: 过弱
太窄: 过窄
太宽: 过宽
太冷: 过冷
靠左: 靠左侧
靠右: 靠右侧
弄坏: 搞坏
没电: 没有电
开着: 是开着的
关着: 是关着的
锁着: 是锁着的
振动: 震动
拧到: 拧至
升到: 升至
降到: 降至
增加到: 增至
号房: 号房间
清缓存: 清除缓存 | 清理缓存 | 清空缓存
读: 读取
闪: 闪烁
带: 携带
戴: 佩戴
找: 寻找 | 找寻
选: 选择
等: 等待
变模糊: 变得模糊
双臂: 两只手臂 | 两条手臂
双手: 两只手
"""

_NOUNS = words("""
    用户 客户 顾客 系统 设备 程序 服务器 数据 网络 地图 电源 雷达 底盘 货物 商品 产品 项目 公司 团队
    操作员 孩子 老人 医院 学校 大楼 大厅 阳台 花园 沙发 电脑 手机 电缆 按钮 屏幕 软件 固件 接口
    风扇 大门 仓库 货架 电池 阀门 水泵 传送带 会议 信号 厨师 病人 护士 机场 商店 超市 纸杯
    温室 办公室 医生 螺栓 标签 托盘 电梯 地毯 镜头 轮胎 抽屉 叉车 推车 无人机 传感器
    文件 代码 日志 模型 任务 订单 包裹 垃圾桶 电机 摄像头 今天 昨天 明天 备用 简短 扁平 透明 错误
""")
_VERBS = words("""
    打开 关闭 拿起 抓起 抬起 放下 拧紧 拧松 松开 锁上 擦干 擦干净 清空 删除 保存 重启 断开 拔掉
    插上 拆下 扔掉 取出 收起 清理 校准
    按下 升级 更新 备份 换 洗 装满 倒掉
    清除 擦掉 盖上 关好 锁好 放好 拿走 搬走 移开 推开 拉开 抓住 抓紧 固定 对准
""")
# What advice begins with. Before anything else, 要 may be "want" or "take", and 应该 "probably".
_ACTIONS = _VERBS | words("""
    先 把 用 减速 加速 停止 停车 等待 等 检查 确认 记录 通知 告诉 联系 询问 抓 拿 放 搬 推 拉 按 拧
    关 开 锁 擦 戴 穿 带 扫 称 绕 避开 远离 保持 充电 回 返回 重新 立即 及时 缓慢 轻 小心 注意 提前
    降低 提高 调 设 运行 执行 提交 测试 安装 装 固定 对准 握 扶 敲 鸣 打扫 消毒 预热 加 减少 增加
""")
_AGENTS = words("机器人 机械臂 夹爪 电机 水泵 电池 无人机 叉车 小车 传送带 风扇 摄像头 雷达 系统")
_SENSES = words("检测 识别 找 够 连接 扫描 读取 感应 测 搜索")
_PAUSES = frozenset(',.:;!?()-"')
_SCOPED = chinese.NEGATIONS | frozenset("只都才也还每全别")
_JOINTS = _PAUSES | frozenset("和或但再而时如就因所")

SLOTS: dict[str, Slot] = {
    "thing": Run(8, _JOINTS | _SCOPED | frozenset("把被让在是有要能会给从向对比了")),
    "tool": Run(6, _JOINTS | _SCOPED | frozenset("户的")),
    "phrase": Run(14, _JOINTS | _SCOPED | frozenset("是要能会")),
    "clause": Run(24, _PAUSES),
    "advice": Run(30, frozenset("了过")),
    "noun": kept(*_NOUNS),
    "noun_end": kept(*chinese.NOUN_ENDS - chinese.ALSO_VERBS - set("里内外中间前后左右")),
    "action": kept(*_ACTIONS),
    "verb": kept(*_VERBS),
    "sense": kept(*_SENSES),
    "adverb": kept("缓慢", "轻轻", "快速", "小心", "立即"),
    "amount": Amount(),
    "dimension": {
        **{"重": "重量", "高": "高度", "宽": "宽度", "长": "长度", "深": "深度", "厚": "厚度"},
    },
    "setting": kept("力", "速度", "压力", "扭矩"),
    "daytime": kept("早上", "上午", "中午", "下午", "晚上", "凌晨"),
    "quality": kept(*words("有效 无效 安全 危险 正常 正确 可靠 稳定 干净")),
    "together": kept("保持", "一起", "一样", "相连", "沟通", "确认", "联系"),
    "room": kept(
        *words("厨房 走廊 房间 仓库 车间 卧室 客厅 办公室 实验室 会议室 大厅 卫生间 病房")
    ),
    "setting_phrase": Run(6, _JOINTS | _SCOPED),
    "predicate": Run(1, _PAUSES | frozenset("面方层午班雨降")),
    "person": kept("用户", "客户", "病人", "患者"),
    # It has no verb: in 杯子放在桌上, the place belongs to the verb and cannot move.
    "subject": Run(
        8, _JOINTS | _SCOPED | chinese.VERBS - set("开关") | frozenset("在给从向对比了")
    ),
    "named": kept(*_AGENTS),
    "where": kept("上", "下", "里"),
    "when": kept("时", "前", "后"),
    "start": kept("^", ","),
    "lead": kept("^", ",", "时", "前", "后", "就"),
    "end": kept("$", ","),
    "place": kept("里", "上", "下", "旁", "附近", "门口"),
    "with": kept("从", "向"),
    "side": kept("侧", "里", "上", "面", "上方"),
    "word": Run(1, _PAUSES | frozenset("间心央部断途止毒文午存容侧的")),
    "after": kept("时", "前", "后", "就", "上", "里", ","),
    "ordinary": Run(1, _PAUSES | frozenset("近位绪算是业医餐寝")),
    "bound": kept("最大", "最小", "最高", "最低", "上限", "下限", "默认"),
    "modal": kept("会", "要", "能", "必须", "很", "太", "容易", "不能", "不要"),
}

FRAMES = """
# Times and conditions.
{phrase} 以后 {clause} => {phrase} 后 {clause}
{start} 每当 => {start}
{start} (如果 | 一旦) {clause} , [那么 | 那 | 则] => {start} {clause} 时
{start} (如果 | 一旦) {phrase} [的话] 就 {ordinary} => {start} {phrase} 时 {ordinary}
{when} , => {when}
{when} 就 {ordinary} => {when} {ordinary}
{lead} 在 {phrase} {when} {modal} => {lead} {phrase} {when} {modal}
# Advice, however it is introduced.
{after} (要 | 应该 | 记得 | 记得要 | 请) {action} $ => {after} {action}
{after} (要 | 应该 | 记得 | 记得要 | 请) {action} {advice} $ => {after} {action} {advice}
前 先 => 前
^ 先 {phrase} [,] 再 => {phrase} 再
{lead} (千万不要 | 千万别 | 绝对不要) => {lead} 不要
# Particles that say nothing.
{noun} 的 {word} => {noun} {word}
{noun_end} (中 | 内 | 里面) {end} => {noun_end} 里 {end}
{noun_end} (中 | 内 | 里面) {word} => {noun_end} 里 {word}
{noun_end} (中的 | 内的) {word} => {noun_end} 里 {word}
{noun_end} 就在 => {noun_end} 在
{noun_end} {place} 面 {end} => {noun_end} {place} {end}
{noun_end} 下方 {end} => {noun_end} 下 {end}
有 一个 => 有 个
{verb} 一下 => {verb}
(检查一下 | 查一下) => 检查
擦 一下 => 擦
确认 一下 => 确认
太 {word} 了 {end} => 太 {word} {end}
^ {bound} {thing} 为 => {bound} {thing} 是
用 {tool} 来 {action} => 用 {tool} {action}
# Measures and times.
{noun_end} {dimension} {amount} $ => {noun_end} {dimension} {amount}
要 (花 | 花费 | 耗时) {amount} => 要 {amount}
每隔 {amount} => 每 {amount}
以 {amount} 的 {setting} => 用 {amount} {setting}
{amount} (左右 | 上下) {end} => ~ {amount} {end}
在 {daytime} {amount} 点 => {daytime} {amount} 点
(是 | 为) {amount} {end} => 是 {amount} {end}
^ {subject} 在 {phrase} {where} {modal} => {phrase} {where} {subject} {modal}
^ {subject} 会 在 {phrase} {where} {predicate} => {phrase} {where} {subject} 会 {predicate}
^ {subject} 在 {phrase} {where} 不 => {phrase} {where} {subject} 不
^ {subject} 在 {phrase} 时 {predicate} => {phrase} 时 {subject} {predicate}
时 {named} 就 会 => 时 {named} 会
# Aspect.
已 {phrase} 了 {end} => {phrase} 了 {end}
正在 {phrase} 中 {end} => 正在 {phrase} {end}
{thing} 是 {quality} [的] {end} => {thing} {quality} {end}
# Who does what.
跟 {thing} {together} => 和 {thing} {together}
在 {room} 里 {action} => 在 {room} {action}
在 {room} 里 $ => 在 {room}
^ {thing} 在 {setting_phrase} 下 {predicate} => {setting_phrase} 下 {thing} {predicate}
^ (该 | 这位) {person} => {person}
把 {thing} {verb} {end} => {verb} {thing} {end}
把 {thing} {verb} 再 => {verb} {thing} 再
^ 把 {thing} 放在 => {thing} 要 放在
^ {thing} 应该 放在 => {thing} 要 放在
不能 {sense} 到 => {sense} 不到
^ {phrase} 是 [由] {phrase2} 导致 的 $ => {phrase2} 导致 {phrase}
^ {phrase} 能 通过 {phrase2} [来] 解决 $ => {phrase2} 能 解决 {phrase}
^ 通过 {phrase} 能 => {phrase} 能
^ {adverb} {with} {thing} {side} => {with} {thing} {side} {adverb}
"""
