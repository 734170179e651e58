"""Word lists for Chinese. `words.Role` says what each role means.

A character that is in no phrase here is a word by itself.
"""

from robotmem.core.sameness.phrases import words

ROLES = {
    # These shield the shorter phrases inside them.
    "word": """
        用户 用品 用具 用电 用水 用量 用药 用餐 用时 用途 用例 费用 作用 应用 备用 专用 通用 常用
        信用 家用 医用 公用 试用 租用 占用 食用 用料 用纸 用油 用车 用房 商用 民用 引用 调用 用地
        无人 无线 无菌 无尘 不锈钢 未来 非洲 无锡 不间断 行为 华为 认为 作为 自由 路由 理由 叫醒
        呼叫 叫号 在职 内存 库存 缓存 住院 住址 住户 住宿 走廊 走道 行走 配送 传送 输送 送餐 送货
        会议 会员 会计 开会 例会 年会 晨会 周会 晚会 聚会 协会 工会 机会 早会 班会 大会 学会 会场
        会客 会诊 功能 性能 智能 能源 能量 能耗 太阳能 技能 产能 储能 节能 有效期 所有 有机 有限
        交换 换乘 换气 转换 换药 换班 换热 改锥 整改 修改 批改 戒指 搬运 了解 小时工 时间 时长 时速
        超时 临时 定时 时钟 实时 延时 时段 时区 同时 课时 工时 时限 主要 重要 摘要 纪要 可乐 许可
        爱人 首都 成都 都市 就诊 就餐 还款 还书 归还 靠背 靠垫 归档 归属 一起 唯一 三文鱼 四川 五金
        十字 百度 千兆 万向 零件 零食 三角 三脚架 四足 二维码 一体 和面 挂号 组会 家长会 董事会
        委员会 运动会 挂钩 挂面 收银 收货 收件 存款 存量 装配 装卸 锁具 门锁 货架 书架 支架 框架
        花架 退休金 开始 数量 统计 放假 放学 放心 去年 去向 装修 包装 服装 种子 品种 收入 收费 收购
        养老 识别 级别 区别 特别 类别 性别 分别 别墅 过敏
    """,
    "idle": """
        他 她 它 请 都 就 很 非常 比较 挺 太 着 个 这个 那个 这 那 本 该 目前 当前 一直 总是 通常
        一般 一律 全部 完全 一共 总共 共 大约 大概 约 左右 每 将 被 得 得了 啊 呀 吧 啦 哦 状态 刚
        刚刚 最近 上个月 上周 正式 暂时 以后 今年 这周 本周 去了 过来 进行 “ ” 《 》
    """,
    "the": "把",
    "we": "我们 我 咱们 咱 你",
    "a": "一个 一种 一位 一名 一款",
    "of": "的",
    "is": """
        是 用的 用的是 为 叫 叫做 名叫 名为 处于 设为 设置为 设定为 设成 设成了 定为 等于 姓 选的是
        找的是
    """,
    "helper": "要 需要 需 必须 须 应该 应 应当",
    "can": "能 会 可以 能够 可 允许 准许",
    "not": "不 没 未 无 别 勿 并非",
    "at": "在 位于 于 设在 定在 设于 处在",
    "link": "到 至 给 从 由 归 往 向",
    "if": "如果 若 时 的时候 期间 之前 之后 除非 白天 夜里 夜间 冬天 夏天 雨天 晴天",
    "and": "和 与 或 及 且",
    "stop": "但 但是",
    "because": "因为 由于 所以",
    "still": "还 仍 仍然 依然 还是 还在 正在 尚",
    "already": "已 已经",
    "also": "也 另外 还有 还会 还能 还要 有时 也许 可能 或许 打算 即将 将要",
    "asks": "吗 呢 是否 是不是 有没有",
    "event": "去过 昨天 前天 昨晚 那次 上次 这次 当天 成功 失败 曾 曾经",
    "formerly": "原来 原先 以前 过去 本来",
    "done": "了",
    "now": "现在 如今 现已 今后 从今天起 即日起 从此 从现在起 重新 恢复 又 下周起 下月起",
    "no longer": "不再 再也不",
    "moved": """
        搬 搬到 搬去 搬至 搬进 搬家 搬迁 迁到 迁至 迁往 迁入 迁移 挪 挪到 挪去 挪进 移到 移至 移动到
        转移 转到 转入 调到 调去 调往 跳槽 跳到 转学 改到 换到 改放 改停 改在
    """,
    "changed": """
        改 改成 改为 改用 改走 改由 改叫 改名 更名 换 换成 换为 换用 更换 替换 切换 变成 变为 变更
        有变 调整 调成 调为 调高 调低 上调 下调 涨到 涨价 降到 降为 降至 降价 升到 升为 升至 升级
        提高到 降低到 增加到 减少到 减到 加到 延长 缩短 推迟 提前到 延期 更新 转为 转成 转交 移交
        交接给 剪成 染成 转行 转正 升级成 升级为 更换为 更换成 成了
    """,
    "took over": "接手 接管 接替 接任",
    "ended": """
        放弃 戒 戒掉 取消 淘汰 废止 废除 作废 弃用 撤销 撤掉 撤了 退役 辞职 离职 退休 停掉 退订 下架
    """,
    "time": """
        周一 周二 周三 周四 周五 周六 周日 周末 星期一 星期二 星期三 星期四 星期五 星期六 星期天
        星期日 上午 下午 中午 早上 晚上 凌晨 傍晚 早晨 明天 后天 月初 月底
    """,
    "placing": """
        放 托管 寄存 堆放 收纳 放置 存放 摆 摆放 停放 住 居住 存 保存 收 挂 锁 架 装 贴 种 养 安装
        藏 搁 堆 部署
    """,
    "sending": "去 寄到 寄往 送到 送往 送去 发往 交到 写到 写入 倒进 扔到 丢到 上传到",
    "using": "交给 轮到 用 使用 采用 靠 走 送 选用 找 基于",
    "leading": "负责 负责人 担任 主管 掌管 分管",
    "many": "有 喜欢 爱 讨厌 怕 害怕 支持 认识 擅长 懂 包括 包含 提供 想",
}
# A denial and a verb in one word.
DENIALS = {
    "无法": "能",
    "没法": "能",
    "无需": "要",
    "不用": "要",
    "禁止": "能",
    "严禁": "能",
    "不必": "要",
    "不得": "能",
    "不了": "得",
}

# Just before a verb of change, these make it a possibility, a plan or a wish.
UNREAL = tuple(words("计划 准备 考虑 建议 预计 希望 想 要 应该 必须 可以 会"))
# A text that opens with one of these is a step of an episode.
STEPS = ("向", "往", "把", "前进", "后退", "左转", "右转", "走到", "拿起", "放下", "移动")
# 在学日语 is something done, and no place.
ACTIVITIES = frozenset("学做看写吃喝玩练准找等读听打考用修忙想减备追")
# What is done at a place, or by a person, and follows them: 在银行上班, 由老周管理.
DOINGS = (
    *words("上班 工作 打工 上学 读书 实习 住院 办公 开会 上课 训练 集合 充电 举行 举办 办理 领取"),
    *words(
        "看病 吃饭 睡觉 出差 养老 卸货 装货 生产 加工 托管 运行 进货 采购 发货 供货 做 开 办 取"
    ),
)
NAMING = words("叫 叫做 名叫 名为 姓 用的 用的是 选的是 找的是")
# One person has each of these posts.
POSTS = ("主任", "负责人", "长", "经理", "主管", "管理员", "对接人", "联系人", "导师", "教练")
# 电机温度正常 is about the motor.
ASPECTS = ("温度", "压力", "信号", "水位", "电量", "功能", "供电", "连接", "库存", "网络", "情况")

NUMERALS = frozenset("零〇一二三四五六七八九十百千万亿两半")
# After a numeral, these make it a number. Elsewhere it is part of a word.
COUNTERS = frozenset(
    "个只台件张条根支把本份次遍趟圈层楼号位名人口头辆架艘箱盒袋包瓶桶杯碗片粒颗块元毛角分点折成倍"
    "岁年月周日斤两吨亩尺寸档级格步轮班组套间床页行列排节课期兆核路托针滴勺门栋室区站转码人级"
)
# A number with one of these names a thing or a place: 3号柜.
NAMING_COUNTERS = frozenset("号楼层区栋室排站床级")
ATTRIBUTES = words("""
    官 友 伴 档 生 手 案 法 器 库 人 员 长 师 者 主 商 方 名 称 号 码 址 色 式 型 本 点 置 间 期 言
    体 牌 理 任 箱 题
""")
SEVERAL = tuple(
    words("注意 提示 备注 问题 故障 错误 警告 任务 步骤 爱好 朋友 同事 症状 经验 原因 教训")
)
NO_PLACES = ("期内", "期间", "期", "范围内", "名单上", "名单里")
RATES = words("day week month year h 斤 托 箱 件 人")
IDLE_BESIDE_AMOUNT = words("设 定 调 量 时间 数量")
# An announcement may add these to its subject.
GENERAL = "时间 地点 位置 方式 工位 地址"
HANDING = words("转交 移交 交接给 改由 改叫 改名 更名")
REPLACING = words("改成 改为 改用 改走 换成 换为 换用 更换为 更换成 升级成 升级为")
SAME = {
    "天": ("day",),
    "周": ("week",),
    "月": ("month",),
    "负责人": ("负", "责"),
    "有": (),
    "担任": (),
}
# 在地毯上打滑 says what happens there, and not where something is.
SIDES = frozenset("上下里中内时")
PLACE_ENDS = frozenset(
    "上下里中内外前后旁边侧面方处口头端角层楼室间房厅库区柜架箱台院园场站店馆部心市县村路街号位桌门"
)
