"""`related_memories` of an episode that has only a trajectory."""

import numpy as np

from robotmem.index import sketches


def arc(radius, steps=40):
    turn = np.linspace(0, np.pi, steps)
    return radius * np.column_stack([np.cos(turn), np.sin(turn)])


def run(memory, radius, steps=40, lesson=None, parts=1):
    """The id of the episode's trajectory, and its related memories."""
    data = {"observations": {"hand": arc(radius, steps), "goal": np.zeros((steps, 9))}}
    with memory.session() as episode:
        for _ in range(parts):
            saved = episode.save_perception("Trajectory", "procedural", data | {"actions": [1, 2]})
        if lesson:
            episode.learn(lesson)
    return saved["memory_id"], episode.result["related_memories"]


def test_those_that_moved_most_like_it_come_first_at_any_speed(store):
    by_radius = {radius: run(store, radius, 20 + 9 * radius)[0] for radius in range(1, 12)}
    store.forget(by_radius[3], "a bad demonstration")
    related = run(store, 3.2)[1]
    assert [m["id"] for m in related] == [by_radius[radius] for radius in (4, 2, 5, 1, 6)]
    scores = [m["_rrf_score"] for m in related]
    assert scores == sorted(set(scores), reverse=True)


def test_an_episode_counts_once_and_words_fill_up_without_repeats(store):
    lesson = store.learn("A trajectory should be smooth")["memory_id"]
    other = run(store, 2, parts=3)[0]
    assert [m["id"] for m in run(store, 2, parts=2)[1]] == [other, lesson]


def test_lessons_and_point_clouds_are_still_related_by_words(store):
    for radius in range(6):
        run(store, radius)
    cup = store.learn("The red cup slips")["memory_id"]
    assert run(store, 1, lesson="The red cup slips when wet")[1][0]["id"] == cup
    for _ in range(2):
        with store.session() as episode:
            episode.save_perception("The red cup slips", "visual", {"cloud": arc(1)})
    assert all(m["_similarity"] is not None for m in episode.result["related_memories"])


def test_an_ending_looks_only_at_the_latest_and_reads_only_so_much(open_memory, monkeypatch):
    monkeypatch.setattr(sketches, "_PERCEPTIONS", 7)
    memory = open_memory()
    saved = [run(memory, radius)[0] for radius in range(20)]
    assert [m["id"] for m in run(memory, 0)[1]] == saved[14:19]
    monkeypatch.setattr(sketches, "_BYTES_AT_ONCE", 0)
    reads, sampled = [], sketches._sampled
    monkeypatch.setattr(sketches, "_sampled", lambda *given: reads.append(1) or sampled(*given))
    run(open_memory(), 0)
    assert len(reads) == 2
