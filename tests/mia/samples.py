import json

OSLO, LYON = "Is Oslo bigger than Bergen?", "Is Lyon bigger than Nice?"
YAO, LIU = "2008年奥运会举办那年，姚明多少岁？", "2010年世博会举办那年，刘翔多少岁？"


def trajectory(question=OSLO, searches=2, steps=3, success=True, **more):
    efficiency = {"search_count": searches, "step_count": steps, "success": success}
    return {
        "question": question,
        "plan": f"1. Search: {question}",
        "efficiency": efficiency,
        **more,
    }


def write(path, *records):
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    path.write_text("".join(lines), encoding="utf-8")


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def questions(path):
    return [record["question"] for record in read(path)]


def completion(content, finish="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return 200, {"choices": [choice]}, {}
