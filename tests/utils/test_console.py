"""Console output."""

import io
import logging
from contextlib import redirect_stdout

from glorot.utils.console import log_to_console


def test_unencodable_characters_are_escaped():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    with redirect_stdout(stream), log_to_console():
        logging.getLogger("glorot.data").info("32×32")
    assert stream.buffer.getvalue() == b"32\\xd732\n"
