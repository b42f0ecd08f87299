"""A real ``serve`` process on loopback, and a plain client."""

import json
import os
import re
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

from tests.support.paths import PYTHON


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, path, body=None, **headers):
        """The status, and the JSON or the text."""
        if isinstance(body, dict):
            body, headers = json.dumps(body), headers | {"Content-Type": "application/json"}
        with closing(self.connect()) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
            return response.status, json.loads(text) if "json" in response.headers["content-type"] else text

    def send_form(self, path, files):
        head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n'
        body = b"".join(head % name.encode() + content + b"\r\n" for name, content in files.items()) + b"--cut--\r\n"
        return self.ask(path, body, **{"Content-Type": "multipart/form-data; boundary=cut"})


@contextmanager
def serving(model, *options, **environment):
    command = [PYTHON, "-m", "ignite_cls", "serve", *map(str, (model, "--port", 0, *options))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            line = process.stderr.readline()
            assert "Serving" in line, line + process.stderr.read()
            yield Server(process, int(re.search(r":(\d+)/", line)[1]))
        finally:
            process.kill()
