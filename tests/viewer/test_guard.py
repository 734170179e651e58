import httpx
import pytest


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def test_nothing_is_served_without_the_token(client, memory):
    memory.learn("the door code is 4711")
    token = client.base_url.path.strip("/")
    for prefix in "", f"/{token[:-1]}", f"/{token}x", "/杯":
        for path in "/", "/main.js", "/api/search":
            answer = client.get(client.base_url.join(prefix + path))
            assert answer.status_code == 403
            assert "token" in answer.text
            assert token not in answer.text
    assert "4711" in client.get("api/search").text


def test_each_start_has_its_own_token(start):
    assert httpx.URL(start()).path != httpx.URL(start()).path


def test_the_address_works_without_its_last_slash(client):
    answer = client.get(str(client.base_url).rstrip("/"), follow_redirects=True)
    assert (answer.status_code, answer.url) == (200, client.base_url)


def test_a_foreign_host_is_refused(client):
    for host in "example.test", "localhost.example.test", "127.0.0.1.example.test:80", "":
        assert client.get("api/search", headers={"Host": host}).status_code == 403


def test_a_tunnel_from_another_local_port_works(client):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.get("api/search", headers=headers).status_code == 200


def test_a_foreign_origin_can_neither_read_nor_edit(client, memory):
    body = {"memory_id": memory.learn("mugs slip")["memory_id"], "reason": "wrong"}
    for origin in "http://example.test", "null", "http://127.0.0.1:1":
        headers = {"Origin": origin}
        assert client.get("api/search", headers=headers).status_code == 403
        assert client.post("api/forget", json=body, headers=headers).status_code == 403
    assert memory.count() == 1


def test_following_a_link_edits_nothing(client, memory):
    params = {"memory_id": memory.learn("mugs slip")["memory_id"], "reason": "wrong"}
    assert client.get("api/forget", params=params).is_client_error
    assert memory.count() == 1


def test_only_the_pages_own_files_are_served(client):
    assert client.get("main.js").headers["Content-Type"].startswith("text/javascript")
    assert client.get("%2e%2e/guard.py").status_code == 404


def test_every_answer_carries_the_policy(client):
    for path in "", "api/search", "api/memory", "missing", client.base_url.join("/"):
        headers = client.get(path).headers
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"
