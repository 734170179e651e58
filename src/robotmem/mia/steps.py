"""The steps of a plan, as models write them."""

import re
from itertools import pairwise

_Marks = dict[int, re.Match[str]]

_NUMERAL = "[0-9一二三四五六七八九十]{1,3}"
# Strongest first. The strongest kind in a plan marks its steps, and the others are their details.
_MARKERS = [
    rf"(?:step ?\d{{1,3}}|步骤 ?{_NUMERAL}|第{_NUMERAL}步)(?!\.?\d)"
    r"(?: ?[:：.、．)）,，–—-]|(?=[ *]|$))",
    rf"(?:\d{{1,3}}[.．:：](?!\d)|\d{{1,3}}\.(?=\d{{4}}年)|[(（]?\d{{1,3}}[)）]|{_NUMERAL}、|[①-⑳])",
    r"(?:[-*+] |[•·])",
]
_STEP = [
    re.compile(
        rf"(?P<indent>\s*)(?:#{{1,6}} )?{bullet}(?P<bold>\*\*)?{marker}"
        r"(?(bold)(?P<closed>\*\*[:：]?)?)",
        re.IGNORECASE,
    )
    for marker, bullet in zip(_MARKERS, [r"(?:[-*] |\d{1,3}\. )?", "", ""], strict=True)
]
_DIVIDER = re.compile(r"#{1,6} |(?:-{3,}|\*{3,}|_{3,})\s*$")
_INLINE = re.compile(
    r"(?<![^\s:：;；。，])(?:(?:step|步骤) ?(?P<named>\d\d?)[:：]|(?P<plain>\d\d?)[.、)](?!\d))",
    re.IGNORECASE,
)


def steps_of(plan: str) -> list[str]:
    """Each step without its number, with its sub-bullets. Prose has a step to each paragraph."""
    # A model may wrap its whole answer in a block, and then that is not code.
    wrapped = re.fullmatch(r"```\w*\r?\n(.*)```", plan.strip(), re.DOTALL)
    plan = wrapped[1] if wrapped else plan
    lines = plan.expandtabs(4).splitlines()
    if len(lines) == 1:
        lines = _unrolled(lines[0])
    named, numbered, bullets = (_marks(lines, pattern) for pattern in _STEP)
    found = [_leading(named, numbered), numbered, bullets]
    if not any(found):
        return [part.strip() for part in re.split(r"\n[ \t\r]*\n", plan) if part.strip()]
    # A numbered list inside a bullet is that bullet's detail.
    marks = min(filter(None, found), key=lambda marks: _depth(next(iter(marks.values()))) // 2)
    steps: list[list[str]] = []
    inside, last = False, max(marks)
    for place, line in enumerate(lines):
        if place in marks:
            mark = marks[place]
            # "**1. Search** the web" keeps the pair of marks around what is left of it.
            reopened = "**" if mark["bold"] and not mark["closed"] else ""
            steps.append([reopened + line[mark.end() :].strip()])
            inside = True
        elif _DIVIDER.match(line) and not _in_code(steps):
            inside = False
        elif inside and line.strip():
            detail = line[0].isspace() or any(pattern.match(line) for pattern in _STEP[1:])
            follows = lines[place - 1].strip() or steps[-1] == [""]
            # Prose after a blank line is the model's closing remark, unless it is under a heading.
            titled = len(steps[-1]) == 1 and place < last
            inside = bool(detail or follows or titled)
            if inside:
                steps[-1].append(line.rstrip())
    return [text for step in steps if (text := "\n".join(step).strip())]


def _leading(named: _Marks, numbered: _Marks) -> _Marks:
    """The marks that outrank `numbered`, which are those such as "Step 1:" as a rule."""
    both = dict(sorted((numbered | named).items()))
    numbers = [re.findall(r"\d+", mark[0])[-1:] for mark in both.values()]
    if numbers == [[str(count + 1)] for count in range(len(both))]:
        return both  # One list, whose writer changed style on the way.
    # "Step 2 matters most" after a list is a remark on it.
    return {} if len(named) == 1 and min(both) not in named else named


def _in_code(steps: list[list[str]]) -> bool:
    return bool(steps) and sum(line.lstrip().startswith("```") for line in steps[-1]) % 2 == 1


def _unrolled(line: str) -> list[str]:
    """The lines of "1. Search 2. Answer". Only numbers that count up from 1 break it."""
    starts = [0]
    for mark in _INLINE.finditer(line):
        if int(mark["named"] or mark["plain"]) == len(starts):
            starts.append(mark.start())
    if len(starts) < 3:
        return [line]
    return [line[start:end] for start, end in pairwise([*starts, len(line)])]


def _marks(lines: list[str], pattern: re.Pattern[str]) -> _Marks:
    """The outermost lines that `pattern` marks, outside code blocks."""
    marks, fenced = {}, False
    for place, line in enumerate(lines):
        if line.lstrip().startswith("```"):
            fenced = not fenced
        elif not fenced and (mark := pattern.match(line)):
            marks[place] = mark
    outermost = min(map(_depth, marks.values()), default=0)
    # One space more is how " 9." lines up with "10.".
    return {place: mark for place, mark in marks.items() if _depth(mark) <= outermost + 1}


def _depth(mark: re.Match[str]) -> int:
    return len(mark["indent"])
