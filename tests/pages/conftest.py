import pytest

from tests.support.pp_ocr import real_pp_ocr
from tests.support.printed_pages import LINES, detector_file, printed


@pytest.fixture
def read(cli):
    def run(*arguments, status=0):
        lines = [] if "--lines" in arguments else ["--detector", detector_file()]
        return cli("read", real_pp_ocr("v6"), *arguments, *lines, "--out", "out", status=status)

    printed(LINES).image.save("p.jpg", quality=92, dpi=(144, 144))
    return run
