"""`estimate` over a series: a policy, straight from memory."""

import numpy as np
import pytest

from robotmem import RobotMemory
from robotmem.core.points import EUCLIDEAN
from robotmem.search.estimation import Estimator, Trials
from tests.contract.test_frames import film
from tests.contract.test_policy import round_an_obstacle
from tests.contract.test_series import line, save

pytestmark = pytest.mark.filterwarnings("error")
STATE, ACTIONS = "$data.observations", "$data.actions"


def test_it_equals_the_model_over_every_step_that_has_an_action():
    random, points, values = np.random.default_rng(0), [], []
    with RobotMemory(":memory:", embedder=None) as memory:
        for _ in range(40):
            states = random.normal(size=3) + random.normal(0, 0.1, (101, 3)).cumsum(0)
            states[30:70] = states[30]  # At rest.
            actions = np.sin(states[:-1, :2]) + random.normal(0, 0.01, (100, 2))
            actions[random.random(100) < 0.3] = np.nan
            save(memory, {"observations": states, "actions": actions})
            has = ~np.isnan(actions[:, 0])
            points.append(states[:-1][has])
            values.append(actions[has])
        every = Estimator(
            Trials.of(np.concatenate(points).T, np.concatenate(values)), EUCLIDEAN, False
        )
        for targets in (random.normal(size=(2, 3)), random.normal(size=(30, 3))):
            found, expected = memory.estimate(STATE, targets, ACTIONS), every(targets)
            assert found["values"][ACTIONS] == pytest.approx(expected.values)
            assert found["spread"][ACTIONS] == pytest.approx(expected.spread)
            assert found["distances"] == pytest.approx(expected.distances)


def test_the_last_observation_gets_an_action_and_a_horizon_holds_the_last(store):
    save(store, line(0, 50))
    found = store.estimate(STATE, [[20.5, 0], [50, 0]], [ACTIONS])
    assert found["values"][ACTIONS] == pytest.approx(np.array([[2.05], [4.95]]), abs=0.06)
    assert found["distances"].tolist() == [0.5, 1]
    ahead = store.estimate(STATE, [[10, 0], [48, 0]], [ACTIONS], horizon=4)["values"][ACTIONS]
    assert ahead[..., 0] == pytest.approx(
        np.array([[1, 1.1, 1.2, 1.3], [4.8, 4.9, 4.9, 4.9]]), abs=0.03
    )


def test_filters_age_and_values_of_the_memory_or_its_session(store, clock):
    for gain in (1, 3):
        with store.session() as episode:
            data = line(0, 400) | {"gain": gain}
            save(episode, data | {"actions": data["actions"] * gain}, context={"gain": gain})
            episode.outcome_score = gain == 3
        clock.advance(days=30)
    paths = [ACTIONS, "gain", "$data.gain", "$session.outcome_score"]

    def told(**options):
        return [
            each.item()
            for each in store.estimate(STATE, [10, 0], paths, **options)["values"].values()
        ]

    assert told() == pytest.approx([2, 2, 2, 0.5], abs=0.2)
    assert told(half_life="1d") == pytest.approx([3, 3, 3, 1], abs=0.01)
    assert told(context_filter={"$session.outcome_score": 0}) == pytest.approx(
        [1, 1, 1, 0], abs=0.01
    )


def test_other_shapes_ragged_rows_and_text_are_no_evidence(store):
    save(store, line(0))
    save(store, line(1))
    save(store, line(0.5) | {"actions": [[0.05], [9, 9], None, "stop"], "said": ["a"] * 10})
    save(store, line(0) | {"actions": np.full((10, 2), 9)})
    found = store.estimate(STATE, [2, 0], [ACTIONS, "$data.said"])
    assert found["values"][ACTIONS] == pytest.approx(np.array([[0.2]]), abs=0.01)
    assert np.isnan(found["values"]["$data.said"]).all()
    assert (found["left_out"], found["unknown_paths"]) == ({ACTIONS: 1, "$data.said": 4}, [])


def test_a_first_episode_gets_nan(store):
    found = store.estimate(STATE, [0, 0], [ACTIONS], horizon=2, half_life="1d")
    assert np.isnan(found["values"][ACTIONS]).tolist() == [[True, True]]
    assert (found["distances"].tolist(), found["unknown_paths"]) == ([np.inf], [STATE, ACTIONS])


def test_a_target_may_be_an_image(store):
    save(store, {"camera": film(), "actions": np.arange(12)})
    found = store.estimate("$data.camera", film()[7], ACTIONS)
    assert found["values"][ACTIONS] == pytest.approx([7], abs=0.5)


def test_a_horizon_follows_one_of_two_ways(store):
    for states, actions in round_an_obstacle():
        save(store, {"observations": states, "actions": actions})
    plan = store.estimate(STATE, [0, -1], ACTIONS, horizon=16)["values"][ACTIONS][0]
    assert abs(plan[:, 0].sum()) > 0.3


@pytest.mark.any_store
def test_rare_values_are_found_however_many_nearer_steps_lack_one(store):
    states = np.arange(20_000.0)
    labels = np.where(states < 19_000, np.nan, 7)
    save(store, {"observations": states, "labels": labels, "early": np.full(10, 3.0)})
    for target, path, value in (0, "$data.labels", 7), (19_999, "$data.early", 3):
        assert store.estimate(STATE, [target], path)["values"][path] == pytest.approx([value])
