"""The phrases that mark a category, a failure or a cause.

A leading "." is the start of a sentence. The longest phrase wins, so the lines without a name
shield phrases that only look like cues.
"""

CUES = """
constraint: must | . never | . do not | , do not | , never | should never | should not | shall not
constraint: . always | not allowed | not permitted | forbidden | prohibited | mandatory
constraint: not exceed | never exceed | under no circumstances | hard limit | safety limit
constraint: 必须 | 禁止 | 严禁 | 不得 | 不要 | 不允许 | 不准 | 不许 | 绝不能 | 不能超过 | 不应该
constraint: 不能> | 不可> | 不可超过 | 切忌 | 千万不能
: not must | must have been | . never mind | . do not know | . do not worry | . do not think
: 不得不 | 不得了 | 不要紧 | 要不要 | 不准确 | 不准. | 不准, | 怪不得 | 舍不得 | 恨不得 | 不是必须
: 定位不准 | 读数不准 | 测量不准 | 识别不准 | 对不准 | 测不准 | 抓不准
gotcha: gotcha | pitfall | beware | watch out | . careful | be careful | caveat | misleading
gotcha: counterintuitive | counterintuitively | counter intuitive | easy to miss | easy to forget
gotcha: silently | deceptively | undocumented | common mistake
gotcha: 陷阱 | 踩坑 | 有个坑 | 有坑 | 坑点 | 当心
gotcha: . 小心, | 要小心 | 误区 | 反直觉 | 容易忽略 | 容易忽视
gotcha: 容易被忽略 | 静默失败
postmortem: postmortem | post mortem | root cause | in hindsight | should have been | went wrong
postmortem: 复盘 | 根因 | 根本原因 | 事故原因 | 失败原因 | 失败的原因 | 故障原因 | 事后分析 | 教训
decision: decided | decision | chose | opted | settled on | switched to | going with | we will use
decision: from now on | agreed to | adopted | 决定 | 选择了
decision: 改用 | 改为 | 换用 | 决策 | 选定 | 今后
: decision tree | 决定性 | 决定于 | 决策树
pattern: always | usually | often | every time | each time | tend to | consistently | repeatedly
pattern: typically | recurring | most of time | in most cases | as a rule | . pattern
pattern: 总是 | 通常 | 经常 | 每次 | 每当 | 往往 | 反复 | 规律 | 总会 | 大多
failure: failed | crashed | collided | dropped | slipped | broke | fell | stalled | aborted
failure: jammed | overheated | spilled | tipped over | timed out | got stuck | missed | failure
failure: 失败 | 撞到了 | 撞上了 | 掉了 | 摔 | 故障 | 事故 | 崩溃 | 损坏 | 碎了
cause: because | caused by | therefore | hence | , so | . since | , since | since it | since they
cause: as a result | so that
cause: that is why | which is why | 因为 | 所以 | 导致 | 原因
"""

LABELS = {
    "postmortem": ("lesson learned", "lessons learned"),
    "constraint": ("constraint:", "rule:", "约束：", "规则："),
    "gotcha": ("warning:", "caution:", "trap:", "警告", "坑：", "小心：", "小心！"),
}
