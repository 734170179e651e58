"""How fast MIA is with 10,000 trajectories, in English and in Chinese.

    python benchmarks/mia_speed.py

The questions are generated so that most have a template of their own, and thousands share a
skeleton. That is the hard case: only their meaning tells them apart.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from robotmem.mia import TrajectoryMemory

TRAJECTORIES = 10_000
LANGUAGES = {
    "English": (
        "What is the {0} of the {1} of {n}?|How many {0}s does the {1} of {n} have?|"
        "Which {0} of {n} is also the {1} of {m}?|Is the {0} of {n} older than the {1} of {m}?|"
        "Where is the {0} of the {1} whose {2} is {n}?",
        "owner founder capital author mascot coach river budget season label parent language "
        "stadium mayor designer engine school party spouse anthem climate currency genre network "
        "publisher sponsor museum airport bridge harbor festival doctor teacher captain editor "
        "factory garden library market office painter recipe singer theory village weapon",
        "Oslo Bergen Lyon Kyoto Tesla Nokia Mozart Darwin Peru Kenya",
    ),
    "Chinese": (
        "{n}的{0}的{1}是谁？|{n}的{0}有多少个{1}？|{n}和{m}的{0}的{1}是什么关系？|"
        "{n}的{0}是不是{m}的{1}？|{n}的{0}的{1}的{2}在哪里？",
        "老板 创始人 首都 作者 吉祥物 教练 河流 预算 赛季 标签 父亲 语言 球场 市长 设计师 引擎 "
        "学校 政党 妻子 国歌 气候 货币 风格 网络 出版商 赞助商 邻居 顾问 桥梁 港口 节日 医生 "
        "老师 队长 编辑 工厂 花园 图书 市场 办公室 画家 菜谱 歌手 理论 村庄 武器",
        "北京 上海 姚明 刘翔 华为 腾讯 鲁迅 巴西 日本 泰山",
    ),
}


def questions(language, count, seed):
    forms, nouns, names = LANGUAGES[language]
    chance = random.Random(seed)
    for _ in range(count):
        n, m = chance.sample(names.split(), 2)
        yield chance.choice(forms.split("|")).format(*chance.sample(nouns.split(), 3), n=n, m=m)


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def report(name, times):
    times = sorted(times)
    middle, high = statistics.median(times), times[int(0.95 * len(times))]
    print(f"  {name:34} median {1000 * middle:8.1f} ms   95th percentile {1000 * high:8.1f} ms")


def trajectory(question):
    execution = [{"action": "search", "query": question, "result": "found " * 20}] * 2
    return {"question": question, "plan": f"1. Search: {question}", "execution": execution}


def measure(language, path):
    stored = map(trajectory, questions(language, TRAJECTORIES, seed=1))
    path.write_text("".join(json.dumps(record) + "\n" for record in stored))
    asked = list(questions(language, 240, seed=2))

    def command(question):
        mia = Path(sys.executable).with_name("mia")
        arguments = [mia, "memory", "search", question, "--file", path]
        subprocess.run(arguments, check=True, capture_output=True)

    print(language)
    report("command, no cache", [seconds(command, asked.pop())])
    report("command, the next nine", [seconds(command, asked.pop()) for _ in range(9)])
    memory = TrajectoryMemory(path)
    report("first search, filling the cache", [seconds(memory.search, asked.pop())])
    report("command, full cache", [seconds(command, asked.pop()) for _ in range(9)])
    report("search", [seconds(memory.search, asked.pop()) for _ in range(200)])
    report("store", [seconds(memory.store, trajectory(question)) for question in asked])


if __name__ == "__main__":
    for name in LANGUAGES:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder) / "memory.jsonl")
