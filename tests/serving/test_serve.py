import base64
import io
import json
import re
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from PIL import Image

from ignite_cls.serving import limits
from tests.support.paths import ROOT
from tests.support.servers import serving

STORED = ROOT / "tests/stored_runs"
MODEL, IMAGES = STORED / "34d5087/detector/model.onnx", sorted((STORED / "data/plates/val").glob("*/*"))
INTERFACE = '<View><Image name="photo" value="$url"/><Choices name="kind" toName="photo"/></View>'


@pytest.fixture(scope="module")
def server():
    with serving(MODEL, "--label-studio-files", IMAGES[0].parent) as running:
        yield running


def rounded(records):
    return json.loads(json.dumps(records), parse_float=lambda text: pytest.approx(float(text), abs=1e-5))


def test_it_gives_predicts_records_whatever_the_neighbours(cli, server):
    expected = cli("predict", MODEL, *IMAGES, "--json").lines
    bodies = [image.read_bytes() for image in IMAGES]
    with ThreadPoolExecutor(8) as clients:
        found = list(clients.map(lambda body: server.ask("/predict", body), [*bodies, b"junk", bodies[0][:70]] * 3))
    assert found[: len(bodies)] == [(200, rounded([record | {"path": None}])) for record in expected]
    assert [(status, record["error"][:12]) for status, (record,) in found[-2:]] == [
        (400, "it is not an"),
        (400, "it is damage"),
    ]
    status, records = server.send_form("/predict", dict(zip(map(str, IMAGES), bodies, strict=True)) | {"bad": b""})
    assert status == 200 and records[:-1] == rounded(expected) and records[-1]["error"] == "the file is empty"
    metrics = server.ask("/metrics")[1]
    batches, images = (float(re.search(rf"batch_size_{name} (\S+)", metrics)[1]) for name in ("count", "sum"))
    assert batches < images and 'ignite_cls_requests_total{status="400"}' in metrics
    assert {"/predict", "/label-studio/predict"} <= server.ask("/openapi.json")[1]["paths"].keys()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Content-Length": str(limits.BODY_BYTES + 1)}, 413),
        ({"Content-Type": "multipart/form-data"}, 400),
        ({"Content-Type": "multipart/form-data; boundary=x"}, 400),
    ],
)
def test_headers(server, headers, status):
    assert server.ask("/predict", IMAGES[0].read_bytes(), **headers)[0] == status


def test_too_many_pixels_or_images(server):
    Image.new("1", (8000, 8000)).save(file := io.BytesIO(), "PNG")
    assert server.ask("/predict", file.getvalue())[0] == 413
    assert server.send_form("/predict", {str(k): b"x" for k in range(limits.IMAGES_A_REQUEST + 1)})[0] == 413


def begun(server, body):
    """A request that lacks its last byte."""
    connection = server.connect()
    connection.request("POST", "/predict", body[:-1], {"Content-Length": str(len(body))})
    return connection


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_full_queue_is_refused_and_empties_when_its_clients_go(server):
    body = IMAGES[0].read_bytes()
    waiting = [begun(server, body) for _ in range(limits.OPEN_REQUESTS)]
    until(lambda: server.ask("/predict", body)[0] == 503)
    assert server.ask("/health") == (200, {"status": "UP"})
    for connection in waiting:
        connection.close()
    until(lambda: server.ask("/predict", body)[0] == 200)


def test_a_token_is_needed_and_sigterm_finishes_what_was_accepted(cli):
    assert "--token" in cli("serve", MODEL, "--host", "0.0.0.0", status=2).err
    body, basic = IMAGES[0].read_bytes(), "Basic " + base64.b64encode(b"anyone:secret").decode()
    with serving(MODEL, IGNITE_CLS_TOKEN="secret") as server:
        given = ["", "Bearer wrong", "Basic é", "Bearer secret", basic]
        assert [server.ask("/predict", body, Authorization=x)[0] for x in given] == [401, 401, 401, 200, 200]
        assert server.ask("/metrics")[0] == 401 and server.ask("/health")[0] == 200
        connection = server.connect()
        connection.request("POST", "/predict", body[:-1], {"Content-Length": str(len(body)), "Authorization": basic})
        server.ask("/health")
        server.process.send_signal(signal.SIGTERM)

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port))

        until(is_closed)
        connection.send(body[-1:])
        assert connection.getresponse().status == 200 and server.process.wait(20) == 0


def predictions(server, *links, interface=INTERFACE):
    tasks = [{"id": number, "data": {"url": link}} for number, link in enumerate(links)]
    return server.ask("/label-studio/predict", {"tasks": tasks, "project": "1.2", "label_config": interface})


def test_label_studio_gets_choices_for_the_files_of_one_folder_alone(cli, server):
    assert server.ask("/label-studio/health")[0] == 200
    version = server.ask("/label-studio/setup", {"schema": INTERFACE})[1]["model_version"]
    (record,), outside = cli("predict", MODEL, IMAGES[0], "--json").lines, IMAGES[-1]
    local = [IMAGES[0].name, f"../{outside.parent.name}/{outside.name}", outside]
    good, *others = predictions(server, *(f"/data/local-files/?d={x}" for x in local), str(IMAGES[0]))[1]["results"]
    result = {"from_name": "kind", "to_name": "photo", "type": "choices", "value": {"choices": [record["prediction"]]}}
    assert good == {"result": [result], "score": pytest.approx(record["confidence"]), "model_version": version}
    assert [each["result"] for each in others] == [[], [], []]
    assert predictions(server, "x", interface="<View/>")[0] == predictions(server, "x", interface="<")[0] == 400


def test_uploads_are_fetched_from_the_named_address_alone():
    asked, image = [], next((STORED / "data/words").rglob("*.png"))

    class Studio(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            self.send_response(302 if "moved" in self.path else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(image.read_bytes())

    with HTTPServer(("127.0.0.1", 0), Studio) as studio:
        threading.Thread(target=studio.serve_forever, daemon=True).start()
        address, model = f"http://127.0.0.1:{studio.server_port}", STORED / "34d5087/recogniser/model.onnx"
        with serving(model, "--label-studio-url", address, LABEL_STUDIO_API_KEY="key") as server:
            links = "/data/upload/1/a.png", "/data/upload/1/moved.png", f"{address}/api/users", "/data/upload/1/%2e%2e"
            results = predictions(server, *links, interface=INTERFACE.replace("Choices", "TextArea"))[1]["results"]
        studio.shutdown()
    assert ["error" in each for each in results] == [False, True, True, True]
    assert sorted(asked) == [(link, "Token key") for link in links[:2]]


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and chromedriver")
def test_the_page_in_a_browser(cli, server):
    from selenium import webdriver

    options, name = webdriver.ChromeOptions(), Path("<b onclick=x>&amp;.png").absolute()
    for argument in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(argument)
    shutil.copy(IMAGES[0], name)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get(f"http://127.0.0.1:{server.port}/")
        browser.find_element("id", "files").send_keys(str(name))
        until(lambda: browser.execute_script("return document.querySelector('.heatmap')?.naturalWidth"))
        assert not browser.get_log("browser")
        browser.execute_script(
            "const dataTransfer = new DataTransfer(); dataTransfer.items.add(new File(['text'], 'notes.txt'));"
            "document.body.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}))"
        )
        until(lambda: "it is not an image" in browser.find_element("id", "answers").text)
        (record,) = cli("predict", MODEL, name, "--json").lines
        shown = browser.find_element("id", "answers").text.splitlines()
    assert shown[2:] == [record["prediction"], f"confidence {record['confidence']:.1%}", name.name]
