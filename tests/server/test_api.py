import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

import faceproof as fp
from faceproof.recognition.jobs import ScanJob
from faceproof.server import guard
from tests.support.photos import grace, scene, write_clip
from tests.support.processes import wait_until
from tests.support.server import TOKEN, VERIFY_TOKEN, Client, serve_command, serving


@pytest.fixture
def api(gallery, recognizer):
    with serving(recognizer, max_upload_bytes=2 * 10**6) as client:
        yield client


def test_answers_are_those_of_the_commands(api, cli, recognizer):
    write_clip("clip.mp4", [scene((grace(), 100, 20))] * 3)
    for file in ("both.png", "clip.mp4"):
        assert api.upload("detect", file=file).json() == cli("detect", file, "--json").json
        assert api.upload("identify", file=file).json() == cli("identify", "staff.db", file, "--json").json
    verdict = api.upload("verify", {"fmr": 0.01}, a="grace.png", b="both.png").json()
    assert "stranger" in verdict.pop("evidence_text")
    assert verdict == cli("verify", "grace.png", "both.png", "--fmr", 0.01, "--json").json
    embedded = api.upload("embed", {"all_faces": True}, file="both.png").json()
    assert np.allclose(embedded["embeddings"], recognizer.embed_many("both.png", all_faces=True).embeddings)
    assert "fmr" in api.upload("verify?fmr=0.5", a="grace.png", b="both.png").json()["error"]


def test_people_are_enrolled_paged_corrected_and_erased(api, cli):
    added = api.upload("faces", {"name": "<b>Éileen</b>"}, file="eileen.png")
    assert (added.status_code, added.json()["added"][0]["id"]) == (201, 2)
    assert api.upload("faces", {"name": "<b>Éileen</b>"}, file="eileen.png").status_code == 200
    assert api.upload("faces", {"name": "Other"}, file="eileen.png").status_code == 409
    assert api.upload("faces", {"name": "Other", "strict": True}, file="both.png").status_code == 409
    cli("gallery", "add", "staff.db", "both.png", "--name", "Hopper")
    page = api.get("v1/people?offset=1&limit=1").json()
    assert (page["people"], page["total"]) == ([{"id": 1, "name": "Grace", "faces": 1}], 3)
    assert [person["id"] for person in api.get("v1/people?search=éIL").json()["people"]] == [2]
    assert {doubt["id"] for doubt in api.get("v1/doubts").json()["doubts"]} == {1, 3}
    assert api.patch("v1/people/3", json={"name": "Grace"}).status_code == 409
    assert api.post("v1/people/3/merge", json={"into": 1}).json() == {"id": 1, "name": "Grace", "faces": 2}
    assert api.patch("v1/people/2", json={"name": "Eileen"}).json()["name"] == "Eileen"
    assert api.patch("v1/faces/3", json={"name": "Eileen"}).json()["name"] == "Eileen"
    assert [api.get(f"v1/faces/{face}/picture").status_code for face in (1, 2, 9)] == [200, 404, 404]
    assert [api.delete(path).status_code for path in ("v1/faces/3", "v1/faces/3", "v1/people/1", "v1/people/1")] == [
        200,
        404,
    ] * 2
    assert api.get(f"v1/people/{10**30}").status_code == 404
    assert cli("gallery", "list", "staff.db", "--json").json["people"] == [{"name": "Eileen", "faces": 1}]


def test_bad_uploads_are_refused_with_their_cause(api):
    Path("text.jpg").write_text("no")
    Path("empty.jpg").touch()
    for route in ("detect", "embed", "identify", "faces"):
        for file, cause in (("blank.png", "No face"), ("text.jpg", "not a photo"), ("empty.jpg", "empty")):
            answer = api.upload(route, {"name": "Ada"}, file=file)
            assert (answer.status_code, cause in answer.json()["error"]) == (422, True), answer.text
    for fields in ({"name": " "}, {"name": "a\0b"}, {"name": "A", "box": "1,2"}, {}):
        assert api.upload("faces", fields, file="eileen.png").status_code == 422
    assert api.upload("verify", {"fmr": "nan"}, a="grace.png", b="grace.png").status_code == 422


def test_a_client_can_name_no_path_and_no_code(api):
    assert api.post("v1/detect", data={"file": "grace.png"}).status_code == 422
    assert api.post("v1/detect", files={"file": ("grace.png", b"grace.png")}).status_code == 422
    Path("planted.py").write_text("open('ran', 'w')\ndef model(photo): ...")
    for model in ("planted:model", "grace.png", "auraface"):
        assert api.upload("verify", {"model": model}, a="grace.png", b="grace.png").status_code == 422
    api.upload("faces", {"name": "Eileen"}, file="eileen.png")
    assert api.get("v1/faces/2/picture").status_code == 404  # Its file's name is no path, though that file is here.
    for path in (
        "v1/group/crop?group=..&crop=grace.png",
        "v1/group?group=../..",
        "v1/audits/%2E%2E/report",
        "static/%2E%2E/app.py",
    ):
        assert api.get(path).status_code in (404, 422)
    assert not Path("ran").exists()


def test_every_route_needs_the_token_and_has_a_typed_schema(api):
    schema = api.get("openapi.json").json()
    stranger, verifier = Client(api.address, None), Client(api.address, VERIFY_TOKEN)
    assert len(schema["paths"]) > 20
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            is_open = path == "/healthz"
            assert (stranger.request(method, path).status_code, "security" in operation) == (
                200 if is_open else 401,
                not is_open,
            )
            expected = 200 if is_open else 422 if path in ("/v1/verify", "/v1/identify") else 403
            assert verifier.request(method, path).status_code == expected
            assert all(
                content["schema"]
                for answer in operation["responses"].values()
                for content in answer.get("content", {}).values()
            )
    assert Client(api.address, TOKEN[:-1]).get("v1/people").status_code == 401
    assert stranger.get(f"v1/people?token={TOKEN}").status_code == stranger.get("openapi.json").status_code == 401
    assert stranger.get("").status_code == stranger.get("static/app.js").status_code == 200
    assert verifier.upload("identify", file="grace.png").json()["faces"][0]["name"] == "Grace"


def test_the_cookie_serves_only_the_servers_own_pages(api):
    browser = Client(api.address, None)
    assert not browser.get(f"?token={VERIFY_TOKEN}", allow_redirects=False).cookies
    cookie = browser.get(f"?token={TOKEN}", allow_redirects=False).headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, TOKEN in cookie) == (True, True, False)
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert browser.delete("v1/people/1", headers=headers).status_code == 403
    assert browser.delete("v1/people/1", headers={"Origin": api.address.rstrip("/")}).status_code == 200


def test_too_large_a_request_is_refused_before_its_body(api):
    address = urlsplit(api.address)
    head = f"POST /v1/detect HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
    head += "Content-Type: multipart/form-data; boundary=b\r\n"
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + bytes(2 * 10**6)
    for rest in (
        b"Content-Length: 3000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(part), part),
    ):
        with socket.create_connection((address.hostname, address.port), 30) as connection:
            connection.sendall(head.encode() + rest)
            assert connection.recv(12) == b"HTTP/1.1 413"


def test_videos_block_no_photo_and_a_full_queue_says_when_to_come_back(api, monkeypatch):
    write_clip("clip.mp4", [scene((grace(), 100, 20))] * 2)
    go_on, video = threading.Event(), ScanJob.video
    monkeypatch.setattr(ScanJob, "video", lambda *arguments: go_on.wait(60) and video(*arguments))
    with ThreadPoolExecutor(8) as pool:
        try:
            videos = [pool.submit(Client(api.address).upload, "identify", file="clip.mp4") for _ in range(8)]
            wait_until(lambda: api.service.videos.requests == 8)
            assert api.upload("map", a="grace.png", b="grace.png").status_code == 200
            assert api.upload("identify", file="grace.png").status_code == 200
            refusals = [api.upload("identify", file="clip.mp4")]
            monkeypatch.setattr(guard, "MAX_WAITING", 8)
            refusals.append(api.upload("identify", file="grace.png"))
            assert [(answer.status_code, answer.headers["Retry-After"]) for answer in refusals] == [(503, "1")] * 2
            assert api.get("healthz").status_code == 200
        finally:
            go_on.set()
    assert [answer.result().status_code for answer in videos] == [200] * 8


def test_metrics_count_routes_and_hold_no_names(api):
    api.get("v1/people/1")
    api.get("v1/people?search=Grace")
    api.get("Grace")
    text = api.get("metrics").text
    assert 'faceproof_requests_total{method="GET",route="/v1/people/{person}",status="200"} 1.0' in text
    assert "Grace" not in text


def test_the_servers_check_vetoes(gallery, recognizer):
    with serving(recognizer, check=lambda photo, face: "a screen") as api:
        assert api.upload("verify", a="grace.png", b="grace.png").json()["match"] is False
        assert api.upload("identify", file="grace.png").json()["faces"][0]["veto"] == "a screen"
        assert api.upload("faces", {"name": "Eileen"}, file="eileen.png").status_code == 409


@pytest.mark.slow
def test_workers_answer_alike_see_changes_and_are_replaced_when_they_die(gallery, recognizer):
    with serving(fp.Recognizer(workers=2)) as api:
        expected = [face.name for face in gallery.identify("both.png")]
        assert [face["name"] for face in api.upload("identify", file="both.png").json()["faces"]] == expected
        assert api.upload("detect", file="blank.png").status_code == 422
        gallery.rename("Grace", "Hopper")
        next(iter(api.service._pool._executor._processes.values())).terminate()
        wait_until(lambda: api.upload("detect", file="grace.png").status_code == 500)
        assert api.upload("identify", file="grace.png").json()["faces"][0]["name"] == "Hopper"


@pytest.mark.slow
def test_an_answered_enrolment_survives_a_kill_and_the_log_holds_no_token(here):
    with serve_command("new.db") as (process, link):
        address, _, token = link.partition("?token=")
        api = Client(address, None)
        assert api.get(f"?token={token}").url == address
        assert api.upload("faces", {"name": "Grace"}, file="grace.png").status_code == 201
        process.kill()
    assert token not in Path("serve.log").read_text()
    with serve_command("new.db", token=TOKEN) as (process, link):
        assert TOKEN not in link
        assert Client(link).upload("identify", file="both.png").json()["faces"][0]["name"] == "Grace"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert "Traceback" not in Path("serve.log").read_text()


def test_a_wrong_call_is_refused_before_anything_starts(here, cli, monkeypatch):
    cli("serve", status=2)
    cli("serve", "g.db", "--demo", status=2)
    assert "does not exist" in cli("serve", "g.db", "--photos", "gone", status=1).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("serve", "g.db", "--port", taken.getsockname()[1], status=1).err
    for variable in ("FACEPROOF_TOKEN", "FACEPROOF_VERIFY_TOKEN"):
        monkeypatch.setenv(variable, "same")
    assert "must differ" in cli("serve", "g.db", status=2).err
    assert not Path("g.db").exists()


def test_a_sorted_folder_keeps_every_crop_inside_itself(here, recognizer):
    fp.group(recognizer, ["both.png", "grace.png"], "out")
    folder = fp.SortedFolder("out")
    assert folder.rename("person-001", "../Grace") == "_._Grace"
    with pytest.raises(fp.UsageError, match="no crop"):
        folder.move("_._Grace", ["../groups.csv"], "X")
    folder.rename("person-002", "_._Grace")
    assert {name: len(crops) for name, crops in folder.groups().items()} == {"_._Grace": 3}
