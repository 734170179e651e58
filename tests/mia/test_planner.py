import logging
import threading
import traceback
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime

import pytest

from robotmem.core.errors import ValidationError
from robotmem.mia import Planner, PlannerError
from robotmem.mia.planner import MAX_REPLY_BYTES
from tests.mia.samples import OSLO, YAO, completion

KEY = "sk-test/0123456789abcdef"
AT_ONCE = {"retry-after-ms": 0}


@pytest.fixture
def planner(server):
    return Planner(url=server.url, api_key=KEY)


def prompt(request):
    return "\n".join(message["content"] for message in request["body"]["messages"])


def test_each_mode_has_its_url_and_model():
    local, api = Planner(), Planner(mode="api", api_key=KEY)
    assert (local.mode, local.model, api.model) == ("local", "Qwen3-8B", "gpt-5.6-sol")
    assert local.url == "http://localhost:8000/v1/chat/completions"
    assert api.url == "https://api.openai.com/v1/chat/completions"


def test_the_default_model_follows_the_host(server):
    assert Planner(mode="api", api_key=KEY, url=server.url).model == "gpt-4"
    assert Planner(mode="api", api_key=KEY, url="https://api.openai.com/v1").model == "gpt-5.6-sol"
    assert Planner(mode="api", api_key=KEY, model="gpt-4").model == "gpt-4"


@pytest.mark.parametrize("status", [400, 403, 404, 503])
def test_an_unknown_model_names_its_variable(server, status):
    server.replies = [(status, {"error": {"code": "model_not_found"}}, {})]
    with pytest.raises(PlannerError, match="MIA_PLANNER_MODEL"):
        Planner(url=server.url, retries=0).plan(OSLO)


def test_variables_are_read_when_a_planner_is_made_and_arguments_win(server, monkeypatch):
    for name, value in {"MODE": "API", "URL": server.url, "MODEL": "m", "API_KEY": KEY}.items():
        monkeypatch.setenv(f"MIA_PLANNER_{name}", f"{value}\r\n")
    plan = Planner().plan(OSLO)
    assert (plan["mode"], plan["model"]) == ("api", "m")
    assert server.requests[0]["headers"]["Authorization"] == f"Bearer {KEY}"
    plan = Planner(mode="local", model="other", api_key="").plan(OSLO)
    assert (plan["mode"], plan["model"]) == ("local", "other")
    assert "Authorization" not in server.requests[1]["headers"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "api"}, "MIA_PLANNER_API_KEY"),
        ({"mode": "remote"}, "local or api"),
        ({"url": "localhost:8000"}, "MIA_PLANNER_URL"),
        ({"url": KEY}, "MIA_PLANNER_URL"),
        ({"api_key": f"{KEY}\nX: y"}, "Copy the key"),
        ({"timeout": 0}, "timeout"),
        ({"retries": -1}, "retries"),
    ],
)
def test_a_bad_setting_is_refused_by_name(options, cause):
    with pytest.raises(ValidationError, match=cause) as caught:
        Planner(**options)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("path", ["", "/v1", "/v1/"])
def test_a_base_url_is_completed(server, path):
    Planner(url=f"http://127.0.0.1:{server.server_port}{path}").plan(OSLO)
    assert server.requests[0]["path"] == "/v1/chat/completions"


def test_a_plan_has_its_steps_and_says_how_it_was_made(planner):
    plan = planner.plan(OSLO)
    assert plan.pop("timestamp")
    assert plan == {
        "question": OSLO,
        "plan": "1. Search\n2. Answer",
        "steps": ["Search", "Answer"],
        "reference_used": False,
        "model": "Qwen3-8B",
        "mode": "local",
    }


def test_the_reference_reaches_the_model(planner, server):
    assert planner.plan(OSLO, "1. Look up {both} cities")["reference_used"]
    assert "1. Look up {both} cities" in prompt(server.requests[0])
    assert not planner.plan(OSLO, " ")["reference_used"]


def test_the_model_is_addressed_in_the_questions_language(planner, server):
    planner.plan(OSLO)
    planner.plan(YAO)
    assert prompt(server.requests[0]).isascii()
    assert "请用中文" in prompt(server.requests[1])


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(None), "no plan"),
        (completion(" ", reasoning_content="1. Think"), "no plan"),
        (completion("<think>1. Think"), "no plan"),
        (completion(None, refusal="Not this"), "Not this"),
        (completion("1. Sea", finish="length"), "cut the plan off"),
        ((200, b"<html>Sign in</html>", {}), "no chat completion.*Sign in"),
        ((200, {"choices": []}, {}), "no chat completion"),
        ((200, b" " * (MAX_REPLY_BYTES + 1), {}), "more than"),
    ],
    ids=range(8),
)
def test_a_reply_without_a_whole_plan_is_an_error(planner, server, reply, cause):
    server.replies = [reply]
    with pytest.raises(PlannerError, match=cause):
        planner.plan(OSLO)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        completion("1. Go", reasoning="1. Think"),
        completion("1. Go", reasoning_content="1. Think"),
        completion("<think>1. Think</think>\n\n1. Go"),
        completion("1. Think\n</think>\n1. Go"),
        completion([{"type": "thinking"}, {"type": "text", "text": "1. Go"}]),
    ],
)
def test_thinking_is_not_part_of_the_plan(planner, server, reply):
    server.replies = [reply]
    assert planner.plan(OSLO)["plan"] == "1. Go"


@pytest.mark.parametrize("status", [408, 409, 429, 500, 503])
def test_a_passing_failure_is_retried(planner, server, status):
    server.replies = [(status, {}, AT_ONCE)] * 2
    assert planner.plan(OSLO)["steps"]
    assert len(server.requests) == 3


@pytest.mark.parametrize("status", [307, 400, 401, 403, 404, 422])
def test_any_other_refusal_is_final_and_quoted(planner, server, status):
    server.replies = [(status, {"error": {"message": "No such model"}}, {"Location": "/other"})]
    with pytest.raises(PlannerError, match=f"HTTP {status}.*No such model"):
        planner.plan(OSLO)
    assert len(server.requests) == 1


def test_retries_end(server):
    server.usual = (500, {}, AT_ONCE)
    with pytest.raises(PlannerError, match="HTTP 500"):
        Planner(url=server.url, retries=4).plan(OSLO)
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        (lambda: {"retry-after-ms": 1500, "Retry-After": 9}, 1.5, 1.5),
        (lambda: {"Retry-After": 7}, 7, 7),
        (
            lambda: {
                "Retry-After": format_datetime(datetime.now(timezone.utc) + timedelta(seconds=40))
            },
            20,
            40,
        ),
        (lambda: {"Retry-After": "soon"}, 0.5, 0.75),
    ],
)
def test_the_servers_wait_is_honoured(planner, server, monkeypatch, headers, least, most):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    server.replies = [(429, {}, headers())]
    planner.plan(OSLO)
    assert len(waits) == 1
    assert least <= waits[0] <= most


def test_a_wait_of_an_hour_is_reported_and_not_sat_out(planner, server):
    server.replies = [(429, {}, {"Retry-After": 3600})]
    with pytest.raises(PlannerError, match="3600 s"):
        planner.plan(OSLO)


def test_a_dropped_connection_is_retried(planner, server):
    server.replies = [None]
    assert planner.plan(OSLO)["steps"]


def test_a_server_that_is_down_is_named(server):
    server.usual = None
    with pytest.raises(PlannerError, match=f"{server.url} cannot be reached"):
        Planner(url=server.url, retries=0).plan(OSLO)


def test_a_silent_server_times_out(server):
    over = threading.Event()
    server.usual = lambda body: over.wait(30) and None
    with pytest.raises(PlannerError, match=r"timed out after 0\.1 s"):
        Planner(url=server.url, timeout=0.1, retries=0).plan(OSLO)
    over.set()


def test_a_server_on_this_machine_is_not_reached_through_a_proxy(planner, server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "")
    planner.plan(OSLO)
    assert server.requests[0]["path"] == "/v1/chat/completions"


def test_other_models_get_only_the_model_and_the_messages(server):
    Planner(url=server.url, model="o3").plan(OSLO)
    assert set(server.requests[0]["body"]) == {"model", "messages"}


@pytest.mark.parametrize(
    ("model", "switch", "off"),
    [
        ("qwen3-8b", "enable_thinking", False),
        ("Qwen/Qwen3-8B", "chat_template_kwargs", {"enable_thinking": False}),
        ("qwen3:8b", "reasoning_effort", "none"),
    ],
    ids=["DashScope", "vLLM", "Ollama"],
)
def test_qwen3_is_told_not_to_think(server, model, switch, off):
    server.usual = lambda body: completion("1. Go") if body.get(switch) == off else (400, {}, {})
    assert Planner(url=server.url, model=model).plan(OSLO)["steps"] == ["Go"]


def test_a_switch_that_the_server_refuses_is_left_out_from_then_on(planner, server):
    refusal = (400, {"error": "reasoning_effort must be low, medium or high"}, {})
    server.usual = lambda body: refusal if "reasoning_effort" in body else completion("1. Go")
    planner.plan(OSLO)
    planner.plan(OSLO)
    assert len(server.requests) == 3
    assert "chat_template_kwargs" in server.requests[-1]["body"]


@pytest.mark.parametrize(
    "reply",
    [
        (401, {"error": f"Incorrect key {KEY}"}, {}),
        (401, b"x" * 620 + KEY.encode() * 9, {}),
        (401, KEY.replace("/", "\\/").encode(), {}),
        (200, KEY.encode(), {}),
        None,
    ],
    ids=range(5),
)
def test_the_key_is_in_no_error_log_or_repr(server, caplog, reply):
    caplog.set_level(logging.DEBUG)
    server.replies = [reply]
    planner = Planner(mode="api", url=server.url, api_key=KEY, retries=0)
    with pytest.raises(PlannerError) as caught:
        planner.plan(OSLO)
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text + repr(planner)
    assert KEY[:7] not in shown
    assert KEY not in repr(vars(planner))
    assert caught.value.__context__ is None


def test_a_secret_in_the_url_is_not_shown(server):
    server.replies = [(404, {}, {})]
    planner = Planner(url=server.url.replace("//", "//me:secret@") + "?key=secret")
    with pytest.raises(PlannerError) as caught:
        planner.plan(OSLO)
    assert "secret" not in f"{caught.value}{planner!r}"


@pytest.mark.parametrize("key", ["test", "1"])
def test_a_placeholder_key_leaves_the_plan_as_it_is(server, key):
    server.usual = completion("1. Run the test\n2. Answer")
    assert Planner(url=server.url, api_key=key).plan(OSLO)["steps"] == ["Run the test", "Answer"]


@pytest.mark.parametrize(
    ("name", "value"), [("all_proxy", "socks://me:secret@{}"), ("SSL_CERT_FILE", "missing.pem")]
)
def test_a_proxy_or_certificate_setting_that_cannot_work_is_named(server, monkeypatch, name, value):
    here = f"127.0.0.1:{server.server_port}"
    monkeypatch.setenv("http_proxy", f"http://{here}")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv(name, value.format(here))
    with pytest.raises(PlannerError, match=name.upper()) as caught:
        Planner(url="http://planner.invalid/v1").plan(OSLO)
    assert "secret" not in str(caught.value)


def test_a_timeout_too_long_for_a_socket_is_a_planner_error(server):
    with pytest.raises(PlannerError, match="timeout"):
        Planner(url=server.url, timeout=1e30).plan(OSLO)
